"""Metrics, and the loop that scores a predictor."""
