"""Scoring the model on a shop's own log."""
