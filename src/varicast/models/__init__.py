"""One file per model, named after it. What models share is in `base` and `wrappers`.

A model is built from a `DataShape` and maps a `Batch` to [B, T, N].
The annotations of a model's constructor are the schema of its `model.*` keys.
"""
