"""From run records to tables and reports. Nothing here imports torch."""
