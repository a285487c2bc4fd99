"""From a query to a list: candidates, features, the ranker and the rules. Compiled, and free of torch."""
