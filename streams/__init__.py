"""Events, shopper state, the engine, the Kafka runtime and the command line."""
