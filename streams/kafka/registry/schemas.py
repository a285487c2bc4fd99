"""The schemas that a process has fetched from the registry, and whether the registry is answering."""

import logging
import threading
import time
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.schema import BadEvent
from sidecart.streams.kafka.registry.formats import BadSchema, ToJson, converter
from sidecart.streams.kafka.trouble import RegistryUnavailable

log = logging.getLogger(__name__)

ID_START, ID_END = 1, 5  # A record is a zero byte, the schema's id in four bytes, and the body.
REQUEST_SECONDS, RETRY_SECONDS = 5.0, 1.0
REFUSAL_SECONDS = 60.0  # A schema that the registry lacks may be restored, so it is asked for again after this.
# The registry's own codes for a subject, a version and a schema that it lacks. Any other 404 may be a proxy's.
NOT_FOUND = (40401, 40402, 40403)


class UnusableSchema(NamedTuple):
    reason: str
    until: float


class SchemaCache:
    """A schema never changes under its id, so each is fetched once, and known ones are read with the registry away."""

    def __init__(self, client: SchemaRegistryClient) -> None:
        self._client = client
        self._converters: dict[bytes, ToJson] = {}
        self._unusable: dict[bytes, UnusableSchema] = {}
        self._fetching = threading.Lock()
        self._outage: str | None = None
        self._failed_at = 0.0

    @property
    def is_away(self) -> bool:
        """Whether records are waiting for it now."""
        return self._outage is not None and time.monotonic() < self._failed_at + 3 * REQUEST_SECONDS

    def to_json(self, framed: bytes) -> bytes:
        """It waits for the registry if it has to. Code in an event loop asks `is_ready` first."""
        schema_id = framed[ID_START:ID_END]
        if len(framed) < ID_END:
            raise BadEvent("the record starts with a zero byte, and is too short to name a schema")
        if schema_id not in self._converters and schema_id not in self._unusable:
            self._fetch(schema_id)
        if (convert := self._converters.get(schema_id)) is None:
            raise BadEvent(self._unusable[schema_id].reason)
        try:
            return convert(framed[ID_END:])
        except Exception as error:  # Damaged bytes raise all kinds of errors in the two libraries.
            cause = str(error)[:200] or type(error).__name__
            raise BadEvent(f"the record does not fit schema {int.from_bytes(schema_id)}: {cause}") from None

    def is_ready(self, framed: bytes) -> bool:
        """Whether `to_json` would answer at once."""
        if (schema_id := framed[ID_START:ID_END]) in self._converters or len(framed) < ID_END:
            return True
        return schema_id in self._unusable and time.monotonic() < self._unusable[schema_id].until

    def fetch_in_background(self, framed: Iterable[bytes]) -> None:
        """Ask for the schemas of these records, unless a request is under way."""
        if self._fetching.acquire(blocking=False):
            schema_ids = dict.fromkeys(each[ID_START:ID_END] for each in framed)
            threading.Thread(target=self._fetch_all, args=[schema_ids], daemon=True).start()

    def _fetch_all(self, schema_ids: Iterable[bytes]) -> None:
        try:
            for schema_id in schema_ids:
                self._fetch(schema_id)
            if self._outage:
                log.info("the schema registry answers again")
            self._outage = None
        except RegistryUnavailable as error:
            if str(error) != self._outage:
                log.warning("records are waiting: %s", error)
            self._outage, self._failed_at = str(error), time.monotonic()
            time.sleep(RETRY_SECONDS)
        finally:
            self._fetching.release()

    def _fetch(self, schema_id: bytes) -> None:
        number = int.from_bytes(schema_id)
        try:
            self._converters[schema_id] = converter(self._client, number)
            return
        except SchemaRegistryError as error:
            if error.http_status_code != 404 or error.error_code not in NOT_FOUND:
                cause = f"HTTP status {error.http_status_code}"
                raise RegistryUnavailable(f"the schema registry does not give schema {number} ({cause})") from None
            reason = f"the schema registry has no schema {number}, or lacks one that it refers to"
        except BadSchema as error:
            reason = f"schema {number} can't be used: {error}"
        except Exception as error:  # No connection, or an answer that is not a registry's, such as a login page.
            cause = f"{type(error).__name__}: {str(error)[:200]}"
            raise RegistryUnavailable(f"the schema registry does not give schema {number} ({cause})") from None
        self._unusable[schema_id] = UnusableSchema(reason, time.monotonic() + REFUSAL_SECONDS)


@cache
def connect(url: str, username: str | None, password: str | None, ca: str | None) -> SchemaCache:
    """One for each process, whichever of its parts asks."""
    config: dict[str, object] = {"url": url, "timeout": REQUEST_SECONDS, "max.retries": 0}
    if username or password:
        config["basic.auth.user.info"] = f"{username or ''}:{password or ''}"
    if ca:
        config["ssl.ca.location"] = ca
    try:
        return SchemaCache(SchemaRegistryClient(config))
    except OSError as error:
        raise SidecartError(f"can't load schema_registry_ca: {error}") from None
