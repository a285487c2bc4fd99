"""One model version in memory: what the trainer writes and a recommender reads."""

import msgspec
import numpy as np

from sidecart.models.patch import Patch
from sidecart.models.settings import ModelSettings
from sidecart.models.tables import layout
from sidecart.models.tables.records import Records, Tensors

Name = str | tuple[str, ...]  # An item's id, or a kind's category path.


class Names:
    """The one boundary between the shop's ids and row numbers."""

    def __init__(self) -> None:
        self.rows: dict[Name, int] = {}
        self.names: list[Name | None] = [None]
        self.epoch = object()  # Replaced whenever a row stops meaning what it meant.
        self.edition = object()  # Replaced at any change.
        self._changed: list[int] = []

    def assign(self, row: int, name: Name | None) -> None:
        self._write(row, name)
        self._changed.append(row)

    def _write(self, row: int, name: Name | None) -> None:
        self.names.extend([None] * (row + 1 - len(self.names)))
        if (old := self.names[row]) is not None:
            self.epoch = object()
            if self.rows.get(old) == row:
                del self.rows[old]
        self.names[row], self.edition = name, object()
        if name is not None:
            self.rows[name] = row

    def dump(self, whole: bool) -> Tensors:
        rows, self._changed = sorted(set(self._changed)), []
        if not whole and not rows:
            return {}
        text = msgspec.msgpack.encode(self.names if whole else [self.names[row] for row in rows])
        return {"names/rows": np.array([] if whole else rows, np.int32), "names/text": np.frombuffer(text, "u1").copy()}

    def written(self, tensors: Tensors) -> list[int]:
        """The rows that a delta names."""
        return tensors["names/rows"].tolist() if "names/rows" in tensors else []

    def load(self, tensors: Tensors, whole: bool) -> None:
        if "names/text" not in tensors:
            return
        names = msgspec.msgpack.decode(tensors["names/text"].data, type=list[Name | None])
        if whole:
            self.names, self.epoch, self.edition = names, object(), object()
            self.rows = {name: row for row, name in enumerate(names) if name is not None}
        else:
            for row, name in zip(self.written(tensors), names, strict=True):
                self._write(row, name)


class Model:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.names = Names()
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
