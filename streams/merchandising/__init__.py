"""A shop's own say in its lists: rules and experiments."""
