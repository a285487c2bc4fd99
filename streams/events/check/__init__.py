"""`sidecart check`: what files are read as, what is wrong with them, and whether there is enough to learn from."""
