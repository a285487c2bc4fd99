"""Recognises order lines that are no goods: postage, fees, tips and adjustments."""

from sidecart.models.catalogue.titles import tokens
from sidecart.models.settings import ModelSettings

# A short title that ends in one of these is a fee, such as "Bank charges" or "Next day shipping".
_FEES = frozenset(
    """postage shipping fee fees charges surcharge gratuity commission versandkosten gebühr trinkgeld verzendkosten
    pourboire propina 送料 手数料 配送料 代引手数料 运费""".split()  # noqa: SIM905
)
# These also name goods ("baby carriage", "steak tips"), so a title must have no other words.
_FEE_WORDS = _FEES | frozenset(
    """tip tips carriage freight delivery handling charge manual discount adjustment adjust tax vat deposit service
    donation rounding versand frais livraison envío envio gastos spedizione spese frete""".split()  # noqa: SIM905
)
_QUALIFIERS = frozenset(
    """and de di next same day standard express local extra driver courier bank bad debt sales protection insurance
    cost costs port""".split()  # noqa: SIM905
)
_SHORT = 4  # Words.


def counts_as_fee(settings: ModelSettings, item_id: str, title: str | None) -> bool:
    """The shop has the last word."""
    return item_id in settings.fees or (item_id not in settings.not_fees and is_fee(item_id, title))


def is_fee(item_id: str, title: str | None) -> bool:
    """An item with no title is judged by its id."""
    words = tokens(title or item_id)
    if not 0 < len(words) <= _SHORT or (not title and len(words) > 2):
        return False
    if words[-1] in _FEES and words[-2:] != ["free", "shipping"]:
        return True
    return not _FEE_WORDS.isdisjoint(words) and set(words) <= _FEE_WORDS | _QUALIFIERS
