"""What an event does to shoppers, and what must follow from it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from sidecart.models.shop import Click, EngagementFact, Order, Query, RefundFact, TrainingEvent, Visit
from sidecart.streams.engine.quarantine import Quarantine, holds
from sidecart.streams.engine.shopper import CART_DAYS, Logged, Shopper
from sidecart.streams.events.facts import (
    Alias,
    EraseFact,
    Event,
    Fact,
    ImpressionFact,
    MergeFact,
    ProfileFact,
    RepartitionRecord,
)
from sidecart.streams.events.schema import BadEvent

FindShopper = Callable[[str], Shopper]
EVENT_TYPES = frozenset(("view", "cart", "uncart", "purchase"))  # Those that bring a list.


class Request(Struct, gc=False):
    """A shopper needs a new list or, with no query, must be left with none."""

    user_id: str
    query: Query | None = None
    trigger: str | None = None
    placement: str | None = None  # None for the main list.
    from_event: bool = False  # The anchors are those of the shopper's event, where nobody chose them for this list.


def latest_request(
    shopper: Shopper, cart_days: float, placement: str | None = None, types: Collection[str] = EVENT_TYPES
) -> Request:
    """For the list that answers the shopper's latest event of these types. It has no query if there is none."""
    latest, event = shopper.latest(), shopper.latest_of(types)
    if latest is None or event is None:
        return Request(shopper.user_id, placement=placement)
    return _request(shopper, event, shopper.visit(latest.ts, cart_days), placement)


def withdrawals(user_id: str, placements: Iterable[str]) -> list[Request]:
    """The requests that leave a shopper with no list."""
    return [Request(user_id, placement=name) for name in (None, *placements)]


def _request(shopper: Shopper, event: Click | Order, visit: Visit, placement: str | None = None) -> Request:
    if isinstance(event, Order):
        anchors = event.items
    elif event.kind == "view":
        anchors = (event.item_id,)
    else:
        anchors = visit.cart
    return Request(shopper.user_id, Query(anchors, visit), event.event_id or None, placement, True)


class Shoppers(dict[str, Shopper]):
    """Shoppers held in memory."""

    def __missing__(self, user_id: str) -> Shopper:
        shopper = self[user_id] = Shopper(user_id)
        return shopper


@dataclass
class Intake:
    """Applies events, and gathers their effects in order until the caller takes them.

    Set `requests` or `training_events` to None to be spared making them. With `outgoing` None, every shopper is within
    reach of `find`, and facts for another shopper are delivered at once. An event that one of the `quarantines` covers
    goes to its shopper's archive, and has no other effect. `streamed` names the placements that get lists besides the
    main one, each with the types of event after which it does.
    """

    find: FindShopper
    requests: list[Request] | None = None
    training_events: list[TrainingEvent] | None = None
    outgoing: list[RepartitionRecord] | None = None
    erased: list[Shopper] = field(default_factory=list)
    cart_days: float = CART_DAYS
    quarantines: Sequence[Quarantine] = ()
    streamed: Mapping[str, Collection[str]] = field(default_factory=dict)

    def apply(self, event: Event) -> None:
        """Raises `BadEvent`, having changed nothing, for an event that contradicts the state."""
        shopper, fact = self.find(event.user_id), event.fact
        linked = shopper.merged or (shopper.lent and shopper.owner_at(fact.ts))
        if type(fact) is Click and fact.ts > shopper.erased and not linked and not self._held(shopper, fact):
            before = None if self.training_events is None else shopper.visit(fact.ts, self.cart_days)
            if shopper.follow(fact):
                if before and self.training_events is not None:
                    self.training_events.append(TrainingEvent(shopper.user_id, fact, before))
                self._ask(shopper, fact, (fact.kind,))
                return
        self._deliver(shopper, (fact,), (), False)

    def receive(self, record: RepartitionRecord) -> None:
        shopper = self.find(record.user_id)
        # Ids merged in a circle: the least of them keeps the events, whichever merge came last.
        if record.user_id in record.via and record.user_id == min(record.via[record.via.index(record.user_id) :]):
            shopper.merged = shopper.lent = None
        self._deliver(shopper, record.facts, record.via, record.handover)

    def review(self, shopper: Shopper) -> None:
        """After a change of quarantines: fill the logs again from all the shopper's events, the archived ones too."""
        Intake(self.find, quarantines=self.quarantines)._deliver(shopper, shopper.take_events(), (), True)
        if self.requests is not None:
            lists = (None, EVENT_TYPES), *self.streamed.items()
            self.requests += (latest_request(shopper, self.cart_days, name, types) for name, types in lists)

    def _held(self, shopper: Shopper, fact: Fact) -> bool:
        return bool(self.quarantines) and holds(self.quarantines, shopper, fact)

    def _deliver(self, shopper: Shopper, facts: Iterable[Fact], via: tuple[str, ...], handover: bool) -> None:
        onward: list[Fact] = []
        stale, types = False, set[str]()
        for fact in facts:
            if isinstance(fact, Alias):
                self._adopt(shopper, fact)
            elif fact.ts <= shopper.erased or isinstance(fact, ImpressionFact):
                continue
            elif isinstance(fact, EraseFact):
                self._erase(shopper, fact, via)
            elif isinstance(fact, MergeFact):
                self._merge(shopper, fact)
            elif shopper.owner_at(fact.ts):
                onward.append(fact)
            elif self._held(shopper, fact):
                shopper.archive(fact)
            elif isinstance(fact, ProfileFact):
                shopper.describe(fact)
                stale, types = True, set(EVENT_TYPES)
            else:
                stale |= self._log(shopper, fact, None if handover else via[0] if via else shopper.user_id)
                if isinstance(fact, Click | Order):
                    types.add(fact.kind if isinstance(fact, Click) else "purchase")
        if (link := shopper.merged or shopper.lent) and (onward or (handover and shopper.merged)):
            self.send(RepartitionRecord(link.into, tuple(onward), (*via, shopper.user_id), handover))
        if stale and not shopper.merged:
            self.remake(shopper, types)

    def _log(self, shopper: Shopper, fact: Logged, learn_as: str | None) -> bool:
        """Store the event, and say whether the shopper's list must be remade."""
        before = shopper.visit(fact.ts, self.cart_days) if self.training_events is not None and learn_as else None
        feedback: Sequence[Logged] = shopper.refunds if isinstance(fact, RefundFact) else shopper.engagements
        oldest = feedback[:1]
        if shopper.add(fact) and self.training_events is not None and learn_as and before:
            self.training_events.append(TrainingEvent(learn_as, fact, before))
        if isinstance(fact, RefundFact | EngagementFact) and (latest := shopper.latest()):
            return fact.ts <= latest.ts or any(each not in feedback for each in oldest)
        return isinstance(fact, Click | Order)

    def remake(self, shopper: Shopper, types: Collection[str] = EVENT_TYPES) -> None:
        """Ask for the list that answers the shopper's latest event, and for those that events of these types bring."""
        if latest := shopper.latest():
            self._ask(shopper, latest, types)

    def _ask(self, shopper: Shopper, latest: Click | Order, types: Collection[str]) -> None:
        if self.requests is None:
            return
        self.requests.append(_request(shopper, latest, shopper.visit(latest.ts, self.cart_days)))
        # A placement answers the latest of its own events, so a purchase that arrives after a later view still counts.
        for name, own_types in self.streamed.items():
            if any(kind in own_types for kind in types):
                request = latest_request(shopper, self.cart_days, name, own_types)
                self.requests += [request] if request.query else []

    def _withdraw(self, shopper: Shopper) -> None:
        if self.requests is not None:
            self.requests += withdrawals(shopper.user_id, self.streamed)

    def _merge(self, shopper: Shopper, merge: MergeFact) -> None:
        earlier = shopper.merged or shopper.lent
        if merge.scope != "always" and earlier and merge.into not in (earlier.into, shopper.user_id):
            # Two customers use this device, so its next anonymous events may be either's.
            if merge.ts >= earlier.ts:
                shopper.merged = None
                self._lend(shopper, MergeFact(merge.ts, merge.into, "past"))
            return
        if shopper.merged and shopper.merged.into != merge.into and merge.scope == "always":
            raise BadEvent("`into`: this user_id was already merged into another")
        if shopper.merged or merge.into == shopper.user_id:
            return
        if merge.scope == "past":
            self._lend(shopper, merge)
            return
        facts = (Alias(merge.ts, shopper.user_id), *shopper.take_events())
        shopper.merged, shopper.lent = MergeFact(merge.ts, merge.into), None
        self._withdraw(shopper)
        self.send(RepartitionRecord(merge.into, facts, (shopper.user_id,), handover=True))

    def _lend(self, device: Shopper, merge: MergeFact) -> None:
        """Give a customer the device's events up to the merge. Later ones wait for whoever is seen on it next."""
        handed: list[Fact] = []
        if device.lent is None or device.lent.into != merge.into:
            handed.append(Alias(merge.ts, device.user_id))
        elif merge.ts <= device.lent.ts:
            return
        device.lent = merge
        if any(fact.ts <= merge.ts for fact in device.facts()):
            facts = device.take_events()
            handed += (fact for fact in facts if fact.ts <= merge.ts)
            self._withdraw(device)
            self._deliver(device, [fact for fact in facts if fact.ts > merge.ts], (), True)
        if handed:
            self.send(RepartitionRecord(merge.into, tuple(handed), (device.user_id,), handover=True))

    def _adopt(self, shopper: Shopper, alias: Alias) -> None:
        if alias.ts <= shopper.erased:
            self.send(RepartitionRecord(alias.user_id, (EraseFact(shopper.erased),), (shopper.user_id,)))
        else:
            shopper.adopt(alias)

    def _erase(self, shopper: Shopper, erase: EraseFact, via: tuple[str, ...]) -> None:
        """Ids that were merged by then are one person, so the erasure spreads along those links and cuts them.

        On its way to an alias it names its sender in `via`, so that it stops at a device that is now another's.
        """
        aliases = [alias.user_id for alias in shopper.all_aliases() if alias.ts <= erase.ts]
        records = [RepartitionRecord(user_id, (erase,), (shopper.user_id,)) for user_id in aliases]
        if shopper.merged and (not via or shopper.merged.into == via[-1]):
            records.append(RepartitionRecord(shopper.merged.into, (erase,)))
        shopper.erase(erase.ts)
        self.erased.append(shopper)
        self._withdraw(shopper)
        self.remake(shopper)
        for record in records:
            self.send(record)

    def send(self, record: RepartitionRecord) -> None:
        if self.outgoing is not None:
            self.outgoing.append(record)
            return
        # A queue in place of recursion, since a chain of merged ids can be of any length.
        queue = self.outgoing = [record]
        for queued in queue:
            self.receive(queued)
        self.outgoing = None
