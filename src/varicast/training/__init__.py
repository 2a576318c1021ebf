"""The one LightningModule, with its metrics and callbacks, and the course of a run."""
