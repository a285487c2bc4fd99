"""Passing the catalogue's changes on to a model in training."""

from typing import TYPE_CHECKING

from sidecart.models.shop import Product
from sidecart.streams.events.stock import StockUpdate

if TYPE_CHECKING:
    from sidecart.models.trainer import Trainer


def teach_item(trainer: "Trainer", item_id: str, known: Product | None) -> None:
    """`known` is all that the catalogue says of the item, and None if it was deleted.

    It is a stock update where the catalogue never gave an entry. The model may have one from a file, and keeps that.
    """
    if known is None:
        trainer.retire(item_id)
    elif isinstance(known, StockUpdate):
        trainer.restock(item_id, *known.given)
    else:
        trainer.describe(known)
