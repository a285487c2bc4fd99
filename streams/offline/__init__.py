"""Training and simulation from files."""
