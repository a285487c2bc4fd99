"""How a shop's events are to be read: the `[input]` table of the settings."""

from msgspec import Struct


class InputSettings(Struct, frozen=True, forbid_unknown_fields=True):
    pass
