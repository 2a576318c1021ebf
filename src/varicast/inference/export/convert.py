"""Convert a run to ONNX, and check the result against the model."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import torch

from varicast.errors import UserError, describe
from varicast.inference.checkpoint import Checkpoint
from varicast.inference.export import interface, tracing
from varicast.inference.export.raw import Outputs, RawPredictor

PRODUCER = "varicast"
"""The file's `producer_name`, and the key of its metadata."""

_TOLERANCE = 1e-4  # of a series' scale
_TRACED_WINDOWS, _CHECKED_WINDOWS = 2, (1, 3)
_FATAL_ONLY = 4


class Export(NamedTuple):
    contents: bytes
    inputs: list[str]
    error: float
    """The largest difference from the model that the check found, as a share of the scale."""
    batched: bool
    """Whether it computes the windows of a batch together, and not one after another."""


class _Mismatch(Exception):
    pass


def to_onnx(stored: Checkpoint, levels: Sequence[float]) -> Export:
    """`levels` are the percentages of the intervals."""
    hooks, levels = stored.served.hooks, tuple(sorted(set(levels)))
    if not hooks.forecasts():
        raise UserError(f"model={stored.name} cannot be exported: it does not forecast.")
    if hooks.not_exportable:
        raise _refusal(stored, hooks.not_exportable)
    raw = RawPredictor(stored, levels)
    inputs, _ = interface.example(stored, _TRACED_WINDOWS)
    with stored.blaming_edited_code():
        outputs = raw(inputs)  # it also fills the caches of models, which become constants
    try:
        tracing.require_traceable(raw, inputs)
        try:
            return _converted(stored, raw, inputs, outputs, batched=True)
        except Exception:
            return _converted(stored, raw, inputs, outputs, batched=False)
    except Exception as error:
        raise _refusal(stored, _reason(error)) from error


def is_export(path: Path) -> bool:
    try:
        return onnx.load_from_string(path.read_bytes()).producer_name == PRODUCER
    except Exception:  # it is no ONNX file, or cannot be read
        return False


def _converted(
    stored: Checkpoint,
    raw: RawPredictor,
    inputs: dict[str, torch.Tensor],
    outputs: Outputs,
    *,
    batched: bool,
) -> Export:
    trace = tracing.trace_batch if batched else tracing.trace_each_window
    model = trace(raw, inputs, Outputs._fields)
    # Callers need not know which inputs a model ignores. Few models read the position.
    specs = interface.inputs_of(stored)
    if all(value.name != "position" for value in model.graph.input):
        del specs["position"]
    del model.graph.input[:], model.graph.output[:]
    model.graph.input.extend(tracing.declared(name, inputs[name]) for name in specs)
    model.graph.output.extend(map(tracing.declared, Outputs._fields, outputs))
    metadata = interface.metadata(stored, specs, tuple(raw.levels))
    model.producer_name, model.producer_version = PRODUCER, metadata["version"]
    onnx.helper.set_model_props(model, {PRODUCER: json.dumps(metadata)})
    contents = model.SerializeToString()
    return Export(contents, list(specs), _checked(contents, stored, raw), batched)


def _checked(contents: bytes, stored: Checkpoint, raw: RawPredictor) -> float:
    """Run the file on other windows and batch sizes than those of the trace."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, torch.get_num_threads()
    session = onnxruntime.InferenceSession(contents, options, ["CPUExecutionProvider"])
    errors = []
    for windows in _CHECKED_WINDOWS:
        inputs, scale = interface.example(stored, windows)
        found = session.run(None, {x.name: inputs[x.name].numpy() for x in session.get_inputs()})
        for values, expected in zip(found, raw(inputs), strict=True):
            if values.shape != expected.shape:
                raise _Mismatch("its graph fixes the batch size")
            differences = np.abs(values - expected.numpy()).reshape(windows, -1, scale.shape[-1])
            errors.append((differences / scale).max())
    if not (error := float(np.max(errors))) <= _TOLERANCE:
        raise _Mismatch(f"its graph forecasts otherwise, by {error:.1g} of the data's scale")
    return error


def _reason(error: Exception) -> str:
    if isinstance(error, tracing.ReadsValues):
        return "it computes outside torch, or branches on the data's values"
    if isinstance(error, _Mismatch):
        return str(error)
    if operator := re.search(r"operator '?(?:aten::)?(\w+)'? to ONNX", str(error)):
        return f"the exporter has no ONNX form of its operation {operator[1]}"
    return f"the conversion failed ({describe(error)[:200]})"


def _refusal(stored: Checkpoint, reason: str) -> UserError:
    return UserError(
        f"model={stored.name} cannot be exported: {reason}. Serve it with varicast forecast, or "
        "train another model."
    )
