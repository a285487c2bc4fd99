"""Avro, Protobuf and JSON Schema records in a Schema Registry's framing. It needs the `registry` extra."""
