"""The model store: immutable versions in a folder or at any fsspec URL."""
