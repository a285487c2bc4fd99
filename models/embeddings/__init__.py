"""Item embeddings: hyperbolic, skip-gram, random-walk and masked-sequence models."""
