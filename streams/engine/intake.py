"""What an event does to shoppers, and what must follow from it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from sidecart.models.shop import Click, Lesson, Order, Query, Refund
from sidecart.streams.engine.quarantine import Quarantine, holds
from sidecart.streams.engine.shopper import CART_DAYS, Logged, Shopper
from sidecart.streams.events.facts import Alias, Erase, Event, Fact, Impression, Merge, Move, Profile
from sidecart.streams.events.schema import BadEvent

FindShopper = Callable[[str], Shopper]


class Request(Struct, gc=False):
    """A shopper needs a new list or, with no query, must be left with none."""

    user_id: str
    query: Query | None = None
    trigger: str | None = None


class Shoppers(dict[str, Shopper]):
    """Shoppers held in memory."""

    def __missing__(self, user_id: str) -> Shopper:
        shopper = self[user_id] = Shopper(user_id)
        return shopper


@dataclass
class Intake:
    """Applies events, and gathers their effects in order until the caller takes them.

    Set `requests` or `lessons` to None to be spared making them. With `moves` None, every shopper is within reach of
    `find`, and facts for another shopper are delivered at once. An event that one of the `quarantines` covers
    goes to its shopper's archive, and has no other effect.
    """

    find: FindShopper
    requests: list[Request] | None = None
    lessons: list[Lesson] | None = None
    moves: list[Move] | None = None
    erased: list[Shopper] = field(default_factory=list)
    cart_days: float = CART_DAYS
    quarantines: Sequence[Quarantine] = ()

    def apply(self, event: Event) -> None:
        """Raises `BadEvent`, having changed nothing, for an event that contradicts the state."""
        shopper, fact = self.find(event.user_id), event.fact
        if type(fact) is Click and fact.ts > shopper.erased and not shopper.merged and not self._held(shopper, fact):
            before = None if self.lessons is None else shopper.visit(fact.ts, self.cart_days)
            if shopper.follow(fact):
                if before and self.lessons is not None:
                    self.lessons.append(Lesson(shopper.user_id, fact, before))
                self._ask(shopper, fact)
                return
        self._deliver(shopper, (fact,), (), False)

    def receive(self, move: Move) -> None:
        shopper = self.find(move.user_id)
        # Ids merged in a circle: the least of them keeps the events, whichever merge came last.
        if move.user_id in move.via and move.user_id == min(move.via[move.via.index(move.user_id) :]):
            shopper.merged = None
        self._deliver(shopper, move.facts, move.via, move.handover)

    def review(self, shopper: Shopper) -> None:
        """After a change of quarantines: fill the logs again from all the shopper's events, the archived ones too."""
        Intake(self.find, quarantines=self.quarantines)._deliver(shopper, shopper.take_events(), (), True)
        if shopper.latest():
            self.remake(shopper)
        else:
            self._withdraw(shopper)

    def _held(self, shopper: Shopper, fact: Fact) -> bool:
        return bool(self.quarantines) and holds(self.quarantines, shopper, fact)

    def _deliver(self, shopper: Shopper, facts: Iterable[Fact], via: tuple[str, ...], handover: bool) -> None:
        onward: list[Fact] = []
        stale = False
        for fact in facts:
            if isinstance(fact, Alias):
                self._adopt(shopper, fact)
            elif fact.ts <= shopper.erased or isinstance(fact, Impression):
                continue
            elif isinstance(fact, Erase):
                self._erase(shopper, fact)
            elif isinstance(fact, Merge):
                self._merge(shopper, fact)
            elif shopper.merged:
                onward.append(fact)
            elif self._held(shopper, fact):
                shopper.archive(fact)
            elif isinstance(fact, Profile):
                shopper.describe(fact)
                stale = True
            else:
                stale |= self._log(shopper, fact, None if handover else via[0] if via else shopper.user_id)
        if shopper.merged and (onward or handover):
            self.send(Move(shopper.merged.into, tuple(onward), (*via, shopper.user_id), handover))
        elif stale:
            self.remake(shopper)

    def _log(self, shopper: Shopper, fact: Logged, learn_as: str | None) -> bool:
        """Store the event, and say whether the shopper's list must be remade."""
        before = shopper.visit(fact.ts, self.cart_days) if self.lessons is not None and learn_as else None
        oldest_refund = shopper.refunds[:1]
        if shopper.add(fact) and self.lessons is not None and learn_as and before:
            self.lessons.append(Lesson(learn_as, fact, before))
        if isinstance(fact, Refund) and (latest := shopper.latest()):
            return fact.ts <= latest.ts or any(refund not in shopper.refunds for refund in oldest_refund)
        return isinstance(fact, Click | Order)

    def remake(self, shopper: Shopper) -> None:
        """Ask for the list that answers the shopper's latest event."""
        if latest := shopper.latest():
            self._ask(shopper, latest)

    def _ask(self, shopper: Shopper, latest: Click | Order) -> None:
        if self.requests is None:
            return
        visit = shopper.visit(latest.ts, self.cart_days)
        if isinstance(latest, Order):
            anchors = latest.items
        else:
            anchors = (latest.item_id,) if latest.kind == "view" else visit.cart
        self.requests.append(Request(shopper.user_id, Query(anchors, visit), latest.event_id or None))

    def _withdraw(self, shopper: Shopper) -> None:
        if self.requests is not None:
            self.requests.append(Request(shopper.user_id))

    def _merge(self, shopper: Shopper, merge: Merge) -> None:
        if shopper.merged and shopper.merged.into != merge.into:
            raise BadEvent("`into`: this user_id was already merged into another")
        if shopper.merged or merge.into == shopper.user_id:
            return
        facts = (Alias(merge.ts, shopper.user_id), *shopper.take_events())
        shopper.merged = merge
        self._withdraw(shopper)
        self.send(Move(merge.into, facts, (shopper.user_id,), handover=True))

    def _adopt(self, shopper: Shopper, alias: Alias) -> None:
        if alias.ts <= shopper.erased:
            self.send(Move(alias.user_id, (Erase(shopper.erased),)))
        else:
            shopper.adopt(alias)

    def _erase(self, shopper: Shopper, erase: Erase) -> None:
        """Ids that were merged by then are one person, so the erasure spreads along those links and cuts them."""
        linked = [alias.user_id for alias in shopper.all_aliases() if alias.ts <= erase.ts]
        if shopper.merged:
            linked.append(shopper.merged.into)
        shopper.erase(erase.ts)
        self.erased.append(shopper)
        self._withdraw(shopper)
        self.remake(shopper)
        for user_id in linked:
            self.send(Move(user_id, (erase,)))

    def send(self, move: Move) -> None:
        if self.moves is not None:
            self.moves.append(move)
            return
        # A queue in place of recursion, since a chain of merged ids can be of any length.
        queue = self.moves = [move]
        for queued in queue:
            self.receive(queued)
        self.moves = None
