"""Records with a shop's own field names, read through the `columns` and `types` settings."""
