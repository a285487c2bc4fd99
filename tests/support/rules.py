"""Rules as tests write them."""

import msgspec

from sidecart.streams.merchandising.rules import AnyRule


def as_rules(*rules):
    """Those with no id are named r0, r1 and so on."""
    return [msgspec.convert({"id": f"r{n}", **rule}, AnyRule) for n, rule in enumerate(rules)]
