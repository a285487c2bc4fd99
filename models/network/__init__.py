"""The personalised-complements network of Yan et al. (2022), in torch."""
