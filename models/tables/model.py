"""One model version in memory: what the trainer writes and a recommender reads."""

import msgspec
import numpy as np

from sidecart.models.intrinsics import BUCKET
from sidecart.models.patch import Patch
from sidecart.models.settings import NUMERIC_SETTINGS, ModelSettings
from sidecart.models.shop import INTENTS
from sidecart.models.tables import layout, layout2
from sidecart.models.tables.entries import Entries
from sidecart.models.tables.ids import IdMap
from sidecart.models.tables.records import Records


class Model:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.names = IdMap()
        self.shop = Records("shop", layout.SHOP)
        self.nodes = Records("nodes", layout.NODE)
        self.partners = Records("partners", np.int32, size=BUCKET)
        self.links = Records("links", layout.LINK, size=BUCKET)
        self.shortlists = Records("shortlists", layout.SHORTLIST)
        self.members = Records("members", layout.MEMBERS)
        self.neighbours = Records("neighbours", layout.NEIGHBOURS)
        self.vectors = Records("vectors", layout.VECTORS)
        self.poincare = Records("poincare", np.float32, (layout.POINCARE_WIDTH,))
        # The satisfaction model's factors. The table grows only as far as the last item that has had feedback.
        self.opinions = Records("opinions", np.float32, (layout.OPINION_WIDTH,))
        self.entries = Entries()
        self.feature_weights = Records("feature_weights", layout.FEATURE_WEIGHTS)
        self.ranker_layers = Records("ranker_layers", layout.RANKER_LAYERS, size=len(INTENTS))
        self.encoder = Records("encoder", layout.ENCODER)
        self.by_node = [self.nodes, self.shortlists, self.neighbours, self.vectors, self.poincare]
        self.tables = [*self.by_node, self.shop, self.partners, self.links, self.members]
        self.tables += [self.feature_weights, self.ranker_layers, self.encoder, self.opinions]
        self.shop.rows["used_slots"] = BUCKET  # The first bucket stays empty, for nodes that have no slots.
        self.shop.rows["landmark_decay"] = 1

    @property
    def settings(self) -> ModelSettings:
        return self._settings

    @settings.setter
    def settings(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._numeric_settings = np.array([tuple(getattr(settings, n) for n in NUMERIC_SETTINGS)], layout.SETTINGS)

    def grow(self) -> None:
        """Gives every name, and every link slot handed out, its rows."""
        for table in self.by_node:
            table.grow(len(self.names.names))
        for table in (self.partners, self.links):
            table.grow(int(self.shop.rows["used_slots"][0]))

    def add_members(self) -> int:
        """A new row of `members`."""
        self.members.upsert(row := len(self.members), 0)
        return row

    def arrays(self) -> layout.Arrays:
        """Good until a table grows or the settings change."""
        tables = (getattr(self, name).rows for name in layout.Arrays._fields[1:])
        return layout.Arrays(self._numeric_settings, *map(_as_records, tables))

    def dump(self, whole: bool) -> Patch:
        tensors = self.names.dump(whole) | self.entries.dump(whole)
        for table in self.tables:
            tensors |= table.dump(whole)
        meta = {"layout": layout.LAYOUT, "settings": msgspec.json.decode(msgspec.json.encode(self.settings))}
        return Patch(tensors, meta, whole)

    def load(self, patch: Patch) -> None:
        """The patch must be in today's layout."""
        self.settings = settings_of(patch)
        self.names.load(patch.tensors, patch.whole)
        self.entries.load(patch.tensors, patch.whole)
        for table in self.tables:
            table.load(patch.tensors, patch.whole)
        self.grow()


def _as_records(rows: np.ndarray) -> np.ndarray:
    """A matrix's rows become records of `axes`, since a kernel is far quicker on a width that it knows."""
    return rows.view(layout.record(axes=layout.floats(rows.shape[1]))).reshape(-1) if rows.ndim == 2 else rows


def in_current_layout(patch: Patch) -> Patch:
    found = patch.meta.get("layout")
    if found not in (2, layout.LAYOUT):
        raise ValueError(
            f"the model has layout {found}, and this Sidecart reads 2 to {layout.LAYOUT}: upgrade Sidecart"
        )
    return layout2.upgrade(patch) if found == 2 else patch


def settings_of(patch: Patch) -> ModelSettings:
    return msgspec.convert(patch.meta["settings"], ModelSettings)
