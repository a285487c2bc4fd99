"""A Bayesian model of what shoppers buy and how much they like it."""
