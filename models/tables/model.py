"""One model version in memory: what the trainer writes and a recommender reads."""

import msgspec
import numpy as np

from sidecart.models.patch import Patch
from sidecart.models.settings import ModelSettings
from sidecart.models.tables import layout
from sidecart.models.tables.ids import IdMap
from sidecart.models.tables.records import Records


class Model:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.names = IdMap()
        self.shop = Records("shop", layout.SHOP)
        self.nodes = Records("nodes", layout.NODE)
        self.partners = Records("partners", np.int32, size=layout.BUCKET)
        self.links = Records("links", layout.LINK, size=layout.BUCKET)
        self.shortlists = Records("shortlists", layout.SHORTLIST)
        self.members = Records("members", layout.MEMBERS)
        self.neighbours = Records("neighbours", layout.NEIGHBOURS)
        self.vectors = Records("vectors", layout.VECTORS)
        self.poincare = Records("poincare", np.float32, (layout.POINCARE_WIDTH,))
        self.ranker = Records("ranker", layout.RANKER)
        self.encoder = Records("encoder", layout.ENCODER)
        self.by_node = [self.nodes, self.shortlists, self.neighbours, self.vectors, self.poincare]
        self.tables = [*self.by_node, self.shop, self.partners, self.links, self.members, self.ranker, self.encoder]
        self.shop.rows["used"] = layout.BUCKET  # The first bucket stays empty, for nodes that have no slots.

    @property
    def clock(self) -> float:
        return float(self.shop.rows["clock"][0])

    def grow(self) -> None:
        """Gives every name, and every link slot handed out, its rows."""
        for table in self.by_node:
            table.grow(len(self.names.names))
        for table in (self.partners, self.links):
            table.grow(int(self.shop.rows["used"][0]))

    def arrays(self) -> layout.Arrays:
        """Good until a table grows."""
        return layout.Arrays(*(getattr(self, name).rows for name in layout.Arrays._fields))

    def dump(self, whole: bool) -> Patch:
        tensors = self.names.dump(whole)
        for table in self.tables:
            tensors |= table.dump(whole)
        meta = {"layout": layout.LAYOUT, "settings": msgspec.json.decode(msgspec.json.encode(self.settings))}
        return Patch(tensors, meta, whole)

    def load(self, patch: Patch) -> None:
        self.settings = settings_of(patch)
        self.names.load(patch.tensors, patch.whole)
        for table in self.tables:
            table.load(patch.tensors, patch.whole)
        self.grow()


def settings_of(patch: Patch) -> ModelSettings:
    if patch.meta.get("layout") != layout.LAYOUT:
        raise ValueError(
            f"the model has layout {patch.meta.get('layout')}, and this Sidecart reads layout {layout.LAYOUT}: "
            "train it again"
        )
    return msgspec.convert(patch.meta["settings"], ModelSettings)
