"""Settings. A flag beats a SIDECART_* variable, which beats the TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from sidecart.models.settings import ModelSettings
from sidecart.models.shop import Intent, Repeats
from sidecart.streams.engine.shopper import CART_DAYS
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.gateway_settings import GatewaySettings

PREFIX = "SIDECART_"
NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}\Z"
Name = Annotated[str, Meta(pattern=NAME)]
Port = Annotated[int, Meta(ge=1, le=65535)]
Seconds = Annotated[float, Meta(gt=0)]


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    broker: str = "127.0.0.1:9092"
    model: str = "model"
    state: str = "state"

    count: Annotated[int, Meta(ge=1, le=100)] = 10
    intent: Intent = "complements"
    repeats: Repeats = "auto"
    frozen: bool = False
    version: str | None = None
    rules: str | None = None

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
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    sasl_username: str | None = None
    sasl_password: str | None = None

    connect_seconds: Seconds = 15.0
    commit_seconds: Seconds = 0.2
    session_seconds: Seconds = 10.0
    stall_seconds: Seconds = 120.0
    idle_days: Seconds = 400.0
    cart_days: Seconds = CART_DAYS
    archive_days: Seconds = 14.0
    refresh_seconds: Seconds = 1.0
    retrain_seconds: Seconds = 20.0

    metrics_host: str = "127.0.0.1"
    metrics_port: Port | None = None
    log_format: Literal["text", "json"] = "text"

    input: InputSettings = InputSettings()
    learning: ModelSettings = ModelSettings()
    gateway: GatewaySettings = GatewaySettings()

    def __post_init__(self) -> None:
        if self.run and not is_run_name(self.run):
            raise SidecartError(f"a run can't be named {self.run}: it would join a learner's consumer group")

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
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise SidecartError(f"bad setting: {error}") from None


def _from_environment(kind: type[Struct], prefix: str) -> dict[str, str]:
    return {name: value for name in kind.__struct_fields__ if (value := os.environ.get(prefix + name.upper()))}
