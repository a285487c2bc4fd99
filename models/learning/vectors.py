"""Trains the network, and keeps the item vectors and the served user encoder in step with it."""

import copy
from collections.abc import Generator, Sequence

import numpy as np
import torch

from sidecart.models.catalogue.catalogue import Catalogue
from sidecart.models.learning.baskets import Basket
from sidecart.models.learning.batches import Batches
from sidecart.models.learning.extra_embedding import ExtraEmbedding
from sidecart.models.network.items import TEXT_WIDTH
from sidecart.models.network.joint import Network, NetworkBatch
from sidecart.models.network.titles import TitleReader, project
from sidecart.models.patch import LEARNER_ONLY
from sidecart.models.tables.model import Model
from sidecart.models.tables.records import Records, Tensors

BATCH = 128
_TABLE_RATE = 4.0  # Times the rate of the dense layers, since a token is seen only now and then.
_CHUNK = 8192
_LEAST_HELD_OUT, _TOLERANCE = 50, 1.02
_PREFIX = LEARNER_ONLY + "network/"


class VectorLearner:
    def __init__(self, model: Model, catalogue: Catalogue, extra: ExtraEmbedding | None, device: torch.device) -> None:
        self.model, self.catalogue, self.device = model, catalogue, device
        # What the sentence encoder read in each title, or the shop's own vector. It grows only as far as it is written.
        self.text = Records(LEARNER_ONLY + "text", np.float16, (TEXT_WIDTH,))
        model.tables.append(self.text)
        self._titles = TitleReader(model.settings.titles, str(device)) if model.settings.titles else None
        self.batches = Batches(model, catalogue, self.text, extra, device)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(model.settings.seed)
            self.network = Network(model.settings, extra.input_width if extra else 0).to(device)
        self._draft = copy.deepcopy(self.network)  # Versions go out during training, and must not see it half done.
        self._optimisers: list[torch.optim.Optimizer] = []
        self._published: Tensors = {}  # The weights as they last left in a patch,
        self._moved = True  # and whether they may differ now.

    def read_titles(self) -> None:
        if self._titles and (titles := self.catalogue.descriptions.unread_titles):
            self.text.upsert(np.array(list(titles)), self._titles.read(list(titles.values())))
            titles.clear()

    def set_own_vectors(self, rows: np.ndarray, vectors: np.ndarray) -> None:
        self.text.upsert(rows, project(vectors))
        self.model.nodes.put(rows, 1, "has_content")
        self.catalogue.descriptions.put(rows, 0, "encoded")
        self.catalogue.stale.rows[rows] = True

    @torch.no_grad()
    def encode(self, rows: np.ndarray) -> None:
        """Stores these items' vectors. Encodings come first, since attention reads the neighbours' from the table."""
        chunks, vectors = [rows[at : at + _CHUNK] for at in range(0, len(rows), _CHUNK)], self.model.vectors
        for chunk in chunks:
            vectors.put(chunk, self.network.items(self.batches.items(chunk)).cpu(), "content")
        for chunk in chunks:
            own = self.batches.tensor(vectors.rows["content"][chunk])
            source, target = self.network.graph(own, *self.batches.neighbours(chunk))
            vectors.put(chunk, source.cpu(), "source")
            vectors.put(chunk, target.cpu(), "target")

    def _train(self, baskets: Sequence[Basket], rate: float, rng: np.random.Generator) -> Generator[None, None, bool]:
        """One step for each BATCH of `baskets`, in their order. Says whether any was taken."""
        draft = self._draft
        tables = [draft.items.ids, draft.items.tokens]
        if not self._optimisers:
            dense = [p for p in draft.parameters() if p.requires_grad and all(p is not t for t in tables)]
            self._optimisers = [torch.optim.AdamW(dense, fused=True), torch.optim.SparseAdam(tables)]
        for optimiser, scale in zip(self._optimisers, (1.0, _TABLE_RATE), strict=True):
            optimiser.param_groups[0]["lr"] = scale * rate
        stepped = False
        for at in range(0, len(baskets), BATCH):
            if batch := self.batches.batch(baskets[at : at + BATCH], rng):
                draft.zero_grad()
                draft.loss(batch, rng).backward()
                for optimiser in self._optimisers:
                    optimiser.step()
                stepped = True
            yield
        return stepped

    def improve(
        self, baskets: Sequence[Basket], held_out: Sequence[Basket], rate: float, rng: np.random.Generator
    ) -> Generator[None, None, bool]:
        """Trains a draft, and says whether it was adopted: it must be finite, and no worse on `held_out`."""
        draft, test = self._draft, self.batches.batch(held_out, rng) if len(held_out) >= _LEAST_HELD_OUT else None
        draft.load_state_dict(self.network.state_dict())
        before = self._loss(test)
        # The last steps are small, so that the weights come to rest.
        settling = len(baskets) * 3 // 4 // BATCH * BATCH if held_out else len(baskets)
        stepped = yield from self._train(baskets[:settling], rate, rng)
        stepped |= yield from self._train(baskets[settling:], rate / 4, rng)
        if not stepped:
            return False
        if all(p.isfinite().all() for p in draft.parameters()) and self._loss(test) <= _TOLERANCE * before:
            self.network.load_state_dict(draft.state_dict())
            self.model.encoder.put(0, self.network.users.export())
            self._moved = True
            return True
        self._optimisers = []
        return False

    @torch.no_grad()
    def _loss(self, test: NetworkBatch | None) -> float:
        return float(self._draft.rank_loss(test)[0]) if test else 0.0

    def dump(self, whole: bool) -> Tensors:
        """Only rows that differ from those last sent, or from zero: most of a token table is never trained."""
        tensors: Tensors = {}
        for name, tensor in self.network.state_dict().items() if whole or self._moved else ():
            weights = np.atleast_2d(tensor.cpu().numpy())
            if whole or name not in self._published:
                self._published[name] = np.zeros(weights.shape, np.float32)
            rows = np.flatnonzero((weights != self._published[name]).any(axis=1))
            if whole or len(rows):
                self._published[name][rows] = weights[rows]
                tensors |= {f"{_PREFIX}{name}/rows": rows, f"{_PREFIX}{name}/values": weights[rows]}
        self._moved = False
        return tensors

    def load(self, tensors: Tensors, whole: bool) -> None:
        for name, tensor in self.network.state_dict().items():
            if whole:
                self._published[name] = np.zeros(torch.atleast_2d(tensor).shape, np.float32)
            if (rows := tensors.get(f"{_PREFIX}{name}/rows")) is not None:
                self._published[name][rows] = tensors[f"{_PREFIX}{name}/values"]
                tensor.copy_(torch.from_numpy(self._published[name]).view(tensor.shape))
        self._moved = False
