"""What a finished run has learned, and where it errs: `varicast analyze`."""
