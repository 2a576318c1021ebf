"""A user's own table, as it comes: file -> frame -> numbers and times -> a regular series."""
