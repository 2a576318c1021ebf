"""Load a trained run and forecast."""
