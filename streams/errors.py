class SidecartError(Exception):
    """A failure that the user can act on. The message is one line and names the cause."""
