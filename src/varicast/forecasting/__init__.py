"""A finished run and a table, to a dated forecast or a back-test."""
