"""From Hydra's configs to checked `Settings`. Nothing here imports torch."""
