"""The tables that a model version consists of."""
