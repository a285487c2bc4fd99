"""Training of the ranker and the vectors, from samples gathered as events arrive."""
