"""Continue a run as its data grows: for `update=RUN`, and for back-tests that refit."""
