"""HTTP for browsers and backends that can't speak Kafka, and the console."""
