"""What a page needs to show an item, as far as the caller may see it."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, astuple

from sidecart.models.shop import Pick, Product
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.merchandising.serving_model import ServingModel


class ItemDetails(Struct, gc=False):
    """An item as the catalogue has it now. What the catalogue does not give is null."""

    item_id: str
    title: str | None
    price: float | None
    image_url: str | None
    url: str | None
    brand: str | None
    category: tuple[str, ...]
    in_stock: bool
    attributes: dict[str, Any]


class DetailedPick(ItemDetails):
    """One line of a recommendation, ready to render."""

    score: float
    reason: str
    because: str | None
    chance: float


class DetailedRecommendation(Recommendation):
    """A list that was asked for with `details`."""

    items: list[DetailedPick]  # type: ignore[assignment]


def item_details(product: Product, shown: Collection[str] | None) -> ItemDetails:
    """With only the attributes that are `shown`, or with all of them for None."""
    attributes = product.attributes
    if shown is not None:
        attributes = {name: attributes[name] for name in shown if name in attributes}
    texts = product.title, product.price, product.image_url, product.url, product.brand
    return ItemDetails(product.item_id, *texts, product.category, product.in_stock, attributes)


def with_details(listed: Recommendation, model: ServingModel, shown: Collection[str] | None) -> DetailedRecommendation:
    items = [_detailed(pick, item_details(model.product(pick.item_id), shown)) for pick in listed.items]
    fields: dict[str, Any] = asdict(listed) | {"items": items}
    return DetailedRecommendation(**fields)


def _detailed(pick: Pick, details: ItemDetails) -> DetailedPick:
    fields: tuple[Any, ...] = (*astuple(details), pick.score, pick.reason, pick.because, pick.chance)
    return DetailedPick(*fields)
