"""The whole product on a year of grocery baskets."""
