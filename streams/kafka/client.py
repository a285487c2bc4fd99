"""Connecting to the cluster."""

import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from aiokafka import AIOKafkaClient
from aiokafka.errors import NodeNotReadyError
from kafka import KafkaAdminClient
from kafka.errors import KafkaError, SaslAuthenticationFailedError

from sidecart.streams.errors import SidecartError
from sidecart.streams.kafka.oauth import AsyncTokenProvider, NoToken, load_provider
from sidecart.streams.settings import Settings

REQUEST_MS = 15_000


def connection(settings: Settings) -> dict[str, Any]:
    """Arguments for an aiokafka client."""
    options = blocking_connection(settings)
    if provider := options.get("sasl_oauth_token_provider"):
        options["sasl_oauth_token_provider"] = AsyncTokenProvider(provider)
    return options


async def find_brokers(client: AIOKafkaClient) -> None:
    """Call this before starting a client that needs a coordinator. It can be called again after an error.

    A cluster that is starting may answer with no brokers. aiokafka takes that for success, and then fails for good.
    """
    await client.bootstrap()
    if not client.cluster.brokers():
        raise NodeNotReadyError("the cluster has no broker yet")


def blocking_connection(settings: Settings) -> dict[str, Any]:
    """Arguments for a kafka-python client. The two libraries differ only in how they ask for a token."""
    options: dict[str, Any] = {"bootstrap_servers": settings.broker.split(","), "client_id": settings.group}
    oauth = settings.sasl_mechanism == "OAUTHBEARER" or bool(settings.sasl_token_provider)
    sasl = bool(oauth or settings.sasl_mechanism or settings.sasl_username or settings.sasl_password)
    tls = bool(sasl or settings.tls_ca or settings.tls_certificate) if settings.tls is None else settings.tls
    options["security_protocol"] = ("SASL_" if sasl else "") + ("SSL" if tls else "PLAINTEXT")
    if oauth:
        if not settings.sasl_token_provider or settings.sasl_mechanism not in (None, "OAUTHBEARER"):
            raise SidecartError('sasl_mechanism = "OAUTHBEARER" and sasl_token_provider go together')
        options["sasl_mechanism"] = "OAUTHBEARER"
        options["sasl_oauth_token_provider"] = load_provider(settings.sasl_token_provider, settings.sasl_token_argument)
    elif sasl:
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
    options = blocking_connection(settings)
    provider = options.get("sasl_oauth_token_provider")
    try:
        if provider:
            provider.token()  # The client would keep a provider's failure to itself, and try until its time was up.
        admin = KafkaAdminClient(
            **options,
            bootstrap_timeout_ms=round(settings.connect_seconds * 1000),
            request_timeout_ms=REQUEST_MS,
            reconnect_backoff_max_ms=1000,
        )
    except SaslAuthenticationFailedError:
        credential = "token" if provider else "user name or password"
        raise SidecartError(f"Kafka at {settings.broker} refused the SASL {credential}") from None
    except NoToken as error:
        raise SidecartError(str(error)) from None
    except (KafkaError, OSError, ValueError) as error:
        login = "the TLS and SASL settings" + " and the token" * bool(provider)
        advice = f"check that it is running, and {login}; connect_seconds sets the wait"
        raise SidecartError(f"can't connect to Kafka at {settings.broker} ({error}): {advice}") from None
    with closing(admin):
        try:
            yield admin
        except KafkaError as error:
            raise SidecartError(f"Kafka refused: {str(error)[:300]}") from error
