"""Connecting to the cluster."""

import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, SaslAuthenticationFailedError

from sidecart.streams.errors import SidecartError
from sidecart.streams.settings import Settings

REQUEST_MS = 15_000


def connection(settings: Settings) -> dict[str, Any]:
    """Arguments for a kafka-python or an aiokafka client: the two use the same names."""
    options: dict[str, Any] = {"bootstrap_servers": settings.broker.split(","), "client_id": settings.group}
    sasl = bool(settings.sasl_mechanism or settings.sasl_username or settings.sasl_password)
    tls = bool(sasl or settings.tls_ca or settings.tls_certificate) if settings.tls is None else settings.tls
    options["security_protocol"] = ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT")
    if sasl:
        if not (settings.sasl_mechanism and settings.sasl_username and settings.sasl_password):
            raise SidecartError("SASL needs all of sasl_mechanism, sasl_username and sasl_password")
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.sasl_username
        options["sasl_plain_password"] = settings.sasl_password
    if tls:
        try:
            options["ssl_context"] = context = ssl.create_default_context(cafile=settings.tls_ca)
            if settings.tls_certificate:
                context.load_cert_chain(settings.tls_certificate, settings.tls_key)
        except OSError as error:
            raise SidecartError(f"can't load tls_ca, tls_certificate or tls_key: {error}") from None
    return options


@contextmanager
def administer(settings: Settings) -> Iterator[KafkaAdminClient]:
    """Every command connects this way first, so a wrong address or credential is named in one place."""
    try:
        admin = KafkaAdminClient(
            **connection(settings),
            bootstrap_timeout_ms=round(settings.connect_seconds * 1000),
            request_timeout_ms=REQUEST_MS,
            reconnect_backoff_max_ms=1000,
        )
    except SaslAuthenticationFailedError:
        raise SidecartError(f"Kafka at {settings.broker} refused the SASL user name or password") from None
    except (KafkaError, OSError, ValueError) as error:
        advice = "check that it is running, and the TLS and SASL settings; connect_seconds sets the wait"
        raise SidecartError(f"can't connect to Kafka at {settings.broker} ({error}): {advice}") from None
    with closing(admin):
        try:
            yield admin
        except KafkaError as error:
            raise SidecartError(f"Kafka refused: {str(error)[:300]}") from error
