"""What can be chosen about the model: the [learning] table of the settings file."""

from typing import Literal, get_args

from msgspec import Struct

MOST_CANDIDATES = 256

# A source of candidates, a family of the ranker's features, or both.
Signal = Literal["pairs", "kinds", "history", "visit", "trend", "content", "poincare", "graph", "encoder", "ranker"]
ItemFeature = Literal["id", "category", "title", "brand", "price", "rating"]
UserFeature = Literal["purchases", "profile"]
Embedding = Literal["", "poincare", "lorentz", "euclidean", "item2vec", "deepwalk", "node2vec", "eges", "bert4rec"]
EmbeddingUse = Literal["candidates", "input"]
Personal = Literal["none", "projection", "average", "transformer"]


class ModelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    candidates: int = 64  # Items that the ranker scores for one list.
    without: tuple[Signal, ...] = ()
    variety: float = 0.15  # Taken off a score (a natural logarithm) for each item of its kind already in the list.
    satisfaction: float = 1.0  # How far returns and poor ratings sink an item; 0 ignores them.
    best_rating: float = 5.0  # The top of the scale of `rating` engagements.
    any_purchase: float = 0.05  # What the ranker earns for any item of the order, against 1 for a complement.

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
        for name in ("variety", "satisfaction", "any_purchase", "contrastive", "seed"):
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
