"""The console page and the calls behind it."""
