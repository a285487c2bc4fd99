"""Turning requests into the recommendations that are published."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from sidecart.models.patch import Patch
from sidecart.models.recommender import Recommender
from sidecart.models.shop import Order, Past, Pick, Query, Repeats, Visit
from sidecart.streams.engine.intake import Request

NO_MODEL = "none"


class Recommendation(Struct):
    """What goes with `anchors` for one shopper, best first."""

    user_id: str
    rec_id: str
    trigger: str | None
    ts: int
    model: str
    anchors: tuple[str, ...]
    items: list[Pick]


@dataclass
class ListMaker:
    count: int
    repeats: Repeats
    recommender: Recommender = field(default_factory=Recommender)
    version: str = NO_MODEL

    def upgrade(self, version: str, patches: Sequence[Patch]) -> None:
        for patch in patches:
            self.recommender.apply(patch)
        self.version = version

    def warm_up(self) -> None:
        """Load or compile the model's kernels now, so that the first shopper does not wait for it."""
        order = Order(0, "", ("a", "b"), (1.0, 1.0), (0.0, 0.0))
        self.recommender.recommend([Query(("a",), Visit(1, Past((order,))))], self.count, self.repeats)

    def answer(self, requests: Sequence[Request]) -> list[Recommendation | None]:
        """One answer for each request: None where the shopper's list is withdrawn."""
        queries = [request.query for request in requests if request.query]
        lists = iter(self.recommender.recommend(queries, self.count, self.repeats) if queries else ())
        answers: list[Recommendation | None] = []
        for request in requests:
            if (query := request.query) is None:
                answers.append(None)
                continue
            items, ts = next(lists), query.visit.now
            shown = request.user_id, request.trigger, ts, query.anchors, [pick.item_id for pick in items]
            rec_id = xxh3_128_hexdigest(msgspec.msgpack.encode(shown))
            answers.append(
                Recommendation(request.user_id, rec_id, request.trigger, ts, self.version, query.anchors, items)
            )
        return answers


def tombstone_line(user_id: str) -> bytes:
    """A file has no tombstones, so there a withdrawn list is a line that says so."""
    return msgspec.json.encode({"user_id": user_id, "trigger": None, "items": [], "tombstone": True})
