"""From a file to batches: series, splits, scaler, windows and the one LightningDataModule."""
