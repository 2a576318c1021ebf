"""Wrappers that change the inputs of any model, and undo that on its forecast."""
