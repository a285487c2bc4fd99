"""Input past these is refused. Together with `engine.shopper`'s bounds they keep every record under Kafka's 1 MB."""

RECORD_BYTES = 256 * 1024
BATCH_BYTES = 500 * 1024  # Of a Segment batch, as Segment allows. Each call in it is held to RECORD_BYTES.
NESTING = 32
ID_BYTES = 128
ORDER_LINES = 2000
TEXT_CHARACTERS = 2000
CATEGORY_LEVELS = 16
OTHER_CATEGORIES = 100
ATTRIBUTES = 100
PROFILE_BYTES = 8 * 1024
MAGNITUDE = 1e12  # Of a price, quantity, dwell or rating.
FUTURE_MS = 24 * 3600 * 1000  # Allows for a wrong time zone; anything later would stay "the latest event" too long.
