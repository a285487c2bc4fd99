"""Sequences of item rows, packed into flat arrays: what every embedding model learns from."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from sidecart.models.shop import Click, Order, TrainingEvent

_CONTEXT = 8  # Earlier items that an event is tied to.
_VISIT_MS = 30 * 60_000  # Clicks further apart than this are unrelated.


class Sequences(NamedTuple):
    """Sequence i is `items[starts[i] : starts[i + 1]]`, oldest first."""

    items: np.ndarray  # int32
    starts: np.ndarray  # int64
    is_target: np.ndarray  # Per item: True if it is to be predicted, and False if it is here only as context.

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int]], context: Sequence[int] | None = None) -> Self:
        """`context` counts, for each sequence, the leading items that are only context: they were learned before."""
        lengths = np.fromiter(map(len, sequences), np.int64, len(sequences))
        starts = np.append(0, np.cumsum(lengths))
        items = np.fromiter(chain.from_iterable(sequences), np.int32, starts[-1])
        if items.min(initial=0) < 0:
            raise ValueError(f"rows count from 0, but a sequence holds {items.min()}")
        first_target = starts[:-1] + np.array(0 if context is None else context, np.int64)
        return cls(items, starts, np.arange(len(items)) >= np.repeat(first_target, lengths))

    @classmethod
    def of_events(cls, training_events: Iterable[TrainingEvent], row_of: Callable[[str], int | None]) -> Self:
        """An order follows the end of the order before it; a view or a cart follows the visit's earlier clicks."""
        sequences, context_lengths = [], []
        for training_event in training_events:
            event, before = training_event.event, training_event.before
            if isinstance(event, Order):
                context = [item for order in before.past.orders[-1:] for item in order.items[-_CONTEXT:]]
                items = event.items
            elif isinstance(event, Click) and event.kind != "uncart":
                recent = (click for click in before.latest(_CONTEXT) if abs(event.ts - click.ts) < _VISIT_MS)
                context, items = [click.item_id for click in recent if click.kind != "uncart"], (event.item_id,)
            else:
                continue
            earlier, targets = ([row for row in map(row_of, ids) if row is not None] for ids in (context, items))
            sequences.append(earlier + targets)
            context_lengths.append(len(earlier))
        return cls.of(sequences, context_lengths)

    @classmethod
    def of_matrix(cls, rows: np.ndarray) -> Self:
        """Equally long sequences, one to a row."""
        return cls(rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1], np.ones(rows.size, bool))

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def rows_needed(self) -> int:
        """How many rows a table must have to hold every item."""
        return int(self.items.max(initial=-1)) + 1

    def take(self, chosen: np.ndarray) -> Self:
        """The sequences with these numbers."""
        return self.spans(self.starts[chosen], self.starts[chosen + 1])

    def spans(self, firsts: np.ndarray, ends: np.ndarray) -> Self:
        """The sequences `items[firsts[i] : ends[i]]`."""
        starts = np.append(0, np.cumsum(ends - firsts))
        at = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], ends - firsts)
        return type(self)(self.items[at], starts, self.is_target[at])

    def pairs(self, window: int | np.ndarray) -> np.ndarray:
        """(earlier, later) for each target and the `window` items before it, in order. `window` may be per item."""
        index = np.arange(len(self.items))
        counts = np.minimum(index - np.repeat(self.starts[:-1], self.lengths), window) * self.is_target
        earlier = self.spans(index - counts, index).items
        later = np.repeat(self.items, counts)
        differ = earlier != later
        return np.column_stack([earlier[differ], later[differ]])
