"""Export a run as one ONNX file: raw windows in, forecasts and intervals in original units out."""
