"""Prometheus metrics and health endpoints, alike in every long-running process."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, Counter, Gauge, Histogram, generate_latest

from sidecart.models.shop import Pick
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.errors import SidecartError
from sidecart.streams.merchandising.rec_id import count_fillers

RECORDS = Counter("sidecart_records", "Records read.", ["topic"])
LISTS = Counter("sidecart_lists", "Lists computed.")
LISTED = Counter("sidecart_listed_items", "Items in the lists that were made.", ["placement", "intent"])
FILLERS = Counter(
    "sidecart_filler_items", "Of those, the best sellers that only filled a list.", ["placement", "intent"]
)
DEAD_LETTERS = Counter("sidecart_dead_letters", "Records that could not be read.")
RESTARTS = Counter("sidecart_rollbacks", "Times that Kafka trouble sent the process back to its last commit.")
LOST = Counter("sidecart_lost_offsets", "Offsets that Kafka deleted unread, or lost once read.", ["topic", "cause"])
VERSIONS = Counter("sidecart_versions", "Model versions written by the learner.", ["verdict"])
LAG = Gauge("sidecart_lag", "Offsets between the last commit and the end, in this process's partitions.", ["topic"])
CLICK_SHARE = Gauge(
    "sidecart_learned_click_share", "The share of shoppers whose live clicks are learned.", ["topic", "partition"]
)
COMMIT_SECONDS = Histogram("sidecart_commit_seconds", "Time taken by a worker's commit.")
MODEL_VERSION = Gauge("sidecart_model_version", "The number of the model version in use, or last released.")
MODEL_CREATED = Gauge("sidecart_model_created_timestamp_seconds", "When that version was written.")


def note_model(number: int, created: float) -> None:
    MODEL_VERSION.set(number)
    MODEL_CREATED.set(created)


def note_lists(lists: Iterable[Recommendation]) -> None:
    """The main lists have an empty `placement` label."""
    items: dict[tuple[str, str], list[Pick]] = defaultdict(list)
    for listed in lists:
        items[listed.placement or "", listed.intent] += listed.items
    for labels, picks in items.items():
        LISTED.labels(*labels).inc(len(picks))
        FILLERS.labels(*labels).inc(count_fillers(picks))


@contextmanager
def serve(host: str, port: int | None, ready: Callable[[], bool]) -> Iterator[None]:
    """/metrics, /healthz and /readyz, from a thread. A process that is stuck exits, so one that answers is healthy."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = 404, b"not found\n"
            if self.path == "/metrics":
                status, body = 200, generate_latest()
            elif self.path == "/healthz" or (self.path == "/readyz" and ready()):
                status, body = 200, b"ok\n"
            elif self.path == "/readyz":
                status, body = 503, b"not ready\n"
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    if port is None:
        yield
        return
    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise SidecartError(f"can't serve metrics on {host}:{port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
