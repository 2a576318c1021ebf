"""A run's identity, folder and `result.json`. Nothing here imports torch."""
