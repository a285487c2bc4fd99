"""The gateway's own metrics, served with those in `monitoring`."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Counter("sidecart_gateway_requests", "Requests answered.", ["operation", "status"])
SECONDS = Histogram(
    "sidecart_gateway_request_seconds",
    "Time taken by a request, other than a stream.",
    ["operation"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5),
)
EVENTS = Counter("sidecart_gateway_events", "Posted events that Kafka has taken.")
STREAMS = Gauge("sidecart_gateway_streams", "Open streams of server-sent events.")
SYNCED = Gauge("sidecart_gateway_synced_timestamp_seconds", "The gateway has every list published before this time.")
