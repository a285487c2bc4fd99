"""Settings. A flag beats a SIDECART_* variable, which beats the TOML file."""

import os
import re
import tomllib
from collections.abc import Container
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Intent, Repeats
from sidecart.streams.engine.shopper import CART_DAYS
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.gateway_settings import GatewaySettings

if TYPE_CHECKING:
    from sidecart.streams.kafka.decoder import RecordDecoder

PREFIX = "SIDECART_"
NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}\Z"
Name = Annotated[str, Meta(pattern=NAME)]
SHOP_NAME = r"^[A-Za-z0-9][A-Za-z0-9-]{0,39}\Z"  # With no dot, one shop's prefix is never the start of another's.
Port = Annotated[int, Meta(ge=1, le=65535)]
Seconds = Annotated[float, Meta(gt=0)]


class Settings(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    broker: str = "127.0.0.1:9092"
    model: str = "model"
    state: str = "state"

    count: Annotated[int, Meta(ge=1, le=100)] = 10
    intent: Intent = "complements"
    repeats: Repeats = "auto"
    frozen: bool = False
    version: str | None = None
    rules: str | None = None

    shop: Annotated[str, Meta(pattern=SHOP_NAME)] | None = None  # `load_settings` puts it into the other names.
    group: Name = "sidecart"
    run: Name | None = None
    clicks_topic: Name = "clicks"
    purchases_topic: Name = "purchases"
    items_topic: Name = "items"
    rules_topic: Name = "rules"
    recommendations_topic: Name = "recommendations"
    dead_letters_topic: Name = "dead-letters"
    output: Name | None = None
    partitions: Annotated[int, Meta(ge=1)] = 4
    replicas: int = -1

    tls: bool | None = None  # Unset, it is on wherever there is a credential or a certificate.
    tls_ca: str | None = None
    tls_certificate: str | None = None
    tls_key: str | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    sasl_username: str | None = None
    sasl_password: str | None = None
    sasl_token_provider: str | None = None
    sasl_token_argument: str | None = None

    schema_registry: Annotated[str, Meta(pattern=r"^https?://[^,]+(,https?://[^,]+)*\Z")] | None = None
    schema_registry_username: str | None = None
    schema_registry_password: str | None = None
    schema_registry_ca: str | None = None

    connect_seconds: Seconds = 15.0
    commit_seconds: Seconds = 0.2
    session_seconds: Seconds = 10.0
    stall_seconds: Seconds = 120.0
    idle_days: Seconds = 400.0
    cart_days: Seconds = CART_DAYS
    archive_days: Seconds = 14.0
    refresh_seconds: Seconds = 1.0
    retrain_seconds: Seconds = 20.0
    learner_clicks_per_second: Annotated[int, Meta(ge=1)] = 4000

    metrics_host: str = "127.0.0.1"
    metrics_port: Port | None = None
    log_format: Literal["text", "json"] = "text"

    input: InputSettings = InputSettings()
    learning: ModelSettings = ModelSettings()
    gateway: GatewaySettings = GatewaySettings()

    def __post_init__(self) -> None:
        if self.run and not is_run_name(self.run):
            raise SidecartError(f"a run can't be named {self.run}: it would join a learner's consumer group")

    @cached_property
    def record_decoder(self) -> "RecordDecoder":
        """It is kept, since it remembers schemas and where each topic's records have their fields."""
        from sidecart.streams.kafka.decoder import RecordDecoder

        return RecordDecoder(self)

    def __repr__(self) -> str:
        return "Settings(...)"  # They hold a password.


def is_run_name(name: str) -> bool:
    return bool(re.match(NAME, name)) and name.split("-")[-1] != "learner"


def load_settings(file: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None were not given. A flag named after a table is a dict of some of its keys."""
    values: dict[str, Any] = {}
    if file:
        try:
            values = tomllib.loads(file.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise SidecartError(f"can't read the settings file {file}: {error}") from None
    values |= _from_environment(Settings, PREFIX)
    for table, kind in (("input", InputSettings), ("learning", ModelSettings), ("gateway", GatewaySettings)):
        values[table] = values.get(table, {}) | _from_environment(kind, f"{PREFIX}{table.upper()}_")
        values[table] |= flags.pop(table, None) or {}
    values |= {name: value for name, value in flags.items() if value is not None}
    try:
        settings = msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise SidecartError(f"bad setting: {error}") from None
    return _for_shop(settings, given=values) if settings.shop else settings


def settings_from_environment() -> Settings:
    """For a process that has no flags of Sidecart's."""
    file = os.environ.get(f"{PREFIX}CONFIG")
    return load_settings(Path(file) if file else None)


def _for_shop(settings: Settings, given: Container[str]) -> Settings:
    """The shop's name goes before its group, and into each topic and folder that was not named outright."""
    topics = [name for name in Settings.__struct_fields__ if name.endswith("_topic") and name not in given]
    names = {name: f"{settings.shop}.{getattr(settings, name)}" for name in ("group", *topics)}
    folders = {name: f"{getattr(settings, name)}-{settings.shop}" for name in ("model", "state") if name not in given}
    return replace(settings, **names, **folders)


def _from_environment(kind: type[Struct], prefix: str) -> dict[str, str]:
    return {name: value for name in kind.__struct_fields__ if (value := os.environ.get(prefix + name.upper()))}
