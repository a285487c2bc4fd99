"""The maths: item embeddings, the user encoder and the ranker. Nothing here knows Kafka."""
