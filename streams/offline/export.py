"""Fresh lists for every item or every shopper."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from sidecart.models.shop import Query
from sidecart.streams.engine.intake import Request, latest_request
from sidecart.streams.engine.lists import ListMaker
from sidecart.streams.engine.queries import cart_query, view_query
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.engine.shopper import Shopper
from sidecart.streams.merchandising.policies import ListOptions


class ListExport:
    def __init__(
        self, lists: ListMaker, placement: str | None, options: ListOptions, now: int, rules_at: int, cart_days: float
    ) -> None:
        """Shoppers are taken as of `now`, and rules that have dates as of `rules_at`."""
        self._lists, self._placement, self._options = lists, placement, options
        self._now, self._rules_at, self._cart_days = now, rules_at, cart_days
        self._types = lists.answered_events(placement)

    def for_items(self, item_ids: Iterable[str]) -> Iterator[Recommendation | None]:
        """What a stranger would get on each item's page."""
        stranger = Shopper("")
        queries = (view_query(stranger, self._now, item_id, self._cart_days) for item_id in item_ids)
        return self._answers(Request("", query, None, self._placement) for query in queries)

    def for_shoppers(self, shoppers: Iterable[Shopper]) -> Iterator[Recommendation | None]:
        """One answer for each. It is None for a shopper who has no event, as after an erasure or a merge."""
        return self._answers(map(self._request, shoppers))

    def _request(self, shopper: Shopper) -> Request:
        """As for the shopper's latest event, but with the shopper as they stand now."""
        request = latest_request(shopper, self._cart_days, self._placement, self._types)
        if request.query is None:
            return request
        visit = cart_query(shopper, self._now, None, self._cart_days).visit
        return replace(request, query=Query(request.query.anchors, visit))

    def _answers(self, requests: Iterator[Request]) -> Iterator[Recommendation | None]:
        return self._lists.answer_each(requests, self._options, self._rules_at)
