"""Kafka without Faust: connecting, topics, publishing, reading, and the local broker."""
