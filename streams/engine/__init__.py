"""Events and shopper state in, new state and recommendations out. No Kafka, no clock, no disk."""
