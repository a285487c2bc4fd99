"""A shop's own say in its lists (rules, placements and experiments), and what those lists earn."""
