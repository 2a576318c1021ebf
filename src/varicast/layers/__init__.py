"""The parts that models are assembled from. Nothing here knows the rest of the package."""
