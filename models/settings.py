"""What can be chosen about the model: the [learning] table of the settings file."""

from typing import Literal, get_args

from msgspec import Struct

MOST_CANDIDATES = 256
MOST_ATTRIBUTES = 4

# A source of candidates, a family of the ranker's features, or both.
Signal = Literal["pairs", "kinds", "history", "visit", "trend", "content", "poincare", "graph", "encoder", "ranker"]
ItemFeature = Literal["id", "category", "title", "brand", "price", "rating"]
UserFeature = Literal["purchases", "profile", "visit"]
Embedding = Literal["", "poincare", "lorentz", "euclidean", "item2vec", "deepwalk", "node2vec", "eges", "bert4rec"]
EmbeddingUse = Literal["candidates", "input"]
Personal = Literal["none", "projection", "average", "transformer"]


class ModelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    candidates: int = 64  # Items that the ranker scores for one list.
    without: tuple[Signal, ...] = ()
    variety: float = 0.25  # Taken off a score (a natural logarithm) for each item of its type already in the list.
    satisfaction: float = 1.0  # How far returns and poor ratings sink an item; 0 ignores them.
    best_rating: float = 5.0  # The top of the scale of `rating` engagements.
    any_purchase: float = 0.05  # What the ranker earns for any item of the order, against 1 for a complement.
    crowded_at: int = 2  # A type with this many items in a list is marked down far more.

    # A complement shares orders with its anchor well above chance, and not only in a few households.
    complement_lift: float = 2.0
    complement_shopper_lift: float = 1.3
    complement_shoppers: float = 10.0
    complement_near_lift: float = 2.5  # Or it is picked within two lines of the anchor this much more than by chance.
    # Categories under one parent are a family if that parent has at most this share of the catalogue.
    family_share: float = 0.025
    # Items of one type or family are complements all the same if they share this part of the anchor's orders, and
    # for types of a narrow family, have this lift. So are two products with that lift, whatever their types.
    overruling_share: float = 0.15
    overruling_lift: float = 6.0
    # A substitute is viewed with its anchor by this many shoppers, and hardly ever bought with it.
    substitute_viewers: float = 3.0
    substitute_viewers_per_order: float = 50.0
    # A durable good has had this many buyers, of whom no more than this share bought it again.
    durable_shoppers: float = 20.0
    durable_repeat_share: float = 0.02
    # What was just bought is kept out until the wait is within this many standard deviations of the usual one.
    rebuy_deviations: float = 3.0
    # An item first sold in the last `rising_days` is sure of a place on an anchor's list once `rising_shoppers` have
    # bought the two together, if they are at least `rising_share` of its buyers.
    rising_days: float = 3.0
    rising_shoppers: float = 3.0
    rising_share: float = 0.6
    # About this share of the places in complement lists goes to new items, until they have `trial_orders` or have been
    # listed for `trial_days`.
    trial_share: float = 0.01
    trial_orders: float = 3.0
    trial_days: float = 14.0
    # A rating of at most this share of `best_rating` keeps the product from that shopper.
    disliked_rating_share: float = 0.4
    # One shopper's first `habit_purchases` of an item all count. After that, one a week does.
    habit_purchases: int = 24
    # An item with no catalogue entry is no longer listed after so many trading days without a sale or a click.
    item_idle_days: int = 400

    fees: tuple[str, ...] = ()  # Item ids that are no goods, beside the postage, fees and tips that titles give away,
    not_fees: tuple[str, ...] = ()  # and ids that are goods although their titles look like fees.
    item_attributes: tuple[str, ...] = ()  # Numeric attributes of items, such as margin, that the ranker may use.
    titles: str = ""  # A sentence-transformers model, by Hugging Face name or folder. Empty: title words only.
    item_features: tuple[ItemFeature, ...] = get_args(ItemFeature)
    user_features: tuple[UserFeature, ...] = get_args(UserFeature)
    personal: Personal = "transformer"
    contrastive: float = 0.1  # Weight of the loss on cropped and reordered histories.

    embedding: Embedding = ""  # A further item embedding, learned from orders and visits as they are.
    embedding_as: tuple[EmbeddingUse, ...] = get_args(EmbeddingUse)  # A source of candidates; the item encoder's input.
    embedding_settings: dict[str, bool | int | float] = {}

    device: str = "cpu"
    seed: int = 0

    def __post_init__(self) -> None:
        if not 16 <= self.candidates <= MOST_CANDIDATES:
            raise ValueError(f"candidates must be from 16 to {MOST_CANDIDATES}, not {self.candidates}")
        if len(self.item_attributes) > MOST_ATTRIBUTES:
            raise ValueError(f"item_attributes takes up to {MOST_ATTRIBUTES} names, not {len(self.item_attributes)}")
        for name in (
            "complement_lift",
            "complement_shopper_lift",
            "complement_shoppers",
            "complement_near_lift",
            "item_idle_days",
        ):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above zero, not {getattr(self, name)}")
        for name in NUMERIC_SETTINGS:
            if not 0 <= getattr(self, name) < float("inf"):
                raise ValueError(f"{name} must be zero or more, not {getattr(self, name)}")
        for name, chosen, known in (
            ("without", self.without, Signal),
            ("item_features", self.item_features, ItemFeature),
            ("user_features", self.user_features, UserFeature),
            ("embedding", (self.embedding,), Embedding),
            ("embedding_as", self.embedding_as, EmbeddingUse),
            ("personal", (self.personal,), Personal),
        ):
            if unknown := sorted(set(chosen) - set(get_args(known))):
                raise ValueError(f"{name} takes {', '.join(filter(None, get_args(known)))}, not {unknown[0]!r}")

    def uses(self, signal: Signal) -> bool:
        return signal not in self.without


NUMERIC_SETTINGS = tuple(name for name, kind in ModelSettings.__annotations__.items() if kind in (int, float))
