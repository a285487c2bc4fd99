"""What the ranker is told about each candidate. Serving and training both get their features from here."""

from typing import Any, NamedTuple

import numpy as np

from sidecart.models.compiled import inlined, part, popcount, prefetch, rough_log2
from sidecart.models.counting.clock import DAY
from sidecart.models.counting.shortlists import share
from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.candidates import clicks_of, slot_of
from sidecart.models.ranking.habits import brand_key, habit_of, rate, usual_gap
from sidecart.models.ranking.workspace import TRAIL_PARTNERS, R
from sidecart.models.tables import layout
from sidecart.models.tables.layout import FAST_DAYS, FEATURES, MEDIUM_DAYS, SLOW_DAYS, WIDTH, Arrays
from sidecart.models.tables.links import decayed, expect, fading, find, fit, is_complement, lifts


class Features(NamedTuple):
    """Column numbers. "The anchor" is the one that the candidate goes with best."""

    # Up to `complement`, the ranker sees the logarithm.
    expected: int  # A plain estimate of the chance that it is bought,
    fit: int  # and of how far it is a complement: with no trained ranker, the score is made of these.
    cart_chance: int  # Summed over the anchors.
    anchors: int
    anchor_orders: int
    anchor_size: int
    anchor_trend: int
    anchor_clicked: int

    pair_shoppers: int
    pair_orders: int
    pair_recent: int
    pair_close: int
    pair_viewed: int
    pair_after: int
    pair_chance: int
    pair_reverse: int  # With `pair_chance`, `pair_after` and `price_ratio`, what gives a pair a direction.
    pair_lift: int

    kind_shoppers: int  # These three are of the pair itself where there are no categories.
    kind_lift: int
    kind_shopper_lift: int
    kind_chance: int
    kind_share: int
    kind_slow: int
    kind_repeats: int

    trend_fast: int
    trend_medium: int
    trend_slow: int
    trend_looks: int
    trend_glances: int
    trend_age: int
    trend_idle: int
    item_shoppers: int
    item_repeats: int
    item_size: int
    content_price: int
    content_price_ratio: int

    own_times: int
    own_weight: int
    own_since: int
    own_due: int
    own_with_anchor: int
    own_lately: int
    own_kind_weight: int
    own_kind_since: int
    own_kind_due: int
    own_kind_with_anchor: int
    own_kind_loyalty: int
    own_brand: int
    own_anchor: int
    own_orders: int
    own_size: int
    own_variety: int
    own_idle: int
    visit_since: int
    visit_links: int  # From the items viewed just before.
    visit_anchor_age: int

    complement: int
    visit_views: int
    visit_carts: int
    visit_place: int
    own_refunded: int
    content_words: int
    content_brand: int
    content_rating: int
    poincare_distance: int
    graph_distance: int
    encoder_distance: int
    encoder_taste: int


F = Features(*range(FEATURES))
_TARGET, _VECTOR = layout.VECTORS.fields["target"][1], layout.VECTORS["target"].itemsize  # type: ignore[index]
_POINT, _LINK = 4 * layout.POINCARE_WIDTH, layout.LINK.itemsize
_LONG_AGO = 1000.0  # Days.
_RELATED_LIFT = 1.5
_KIND_ORDERS = 30.0  # An anchor with this many orders speaks for itself as much as its kind does.


@inlined
def _sales(shop: Any, node: Any) -> float:
    return node.slow * decayed(shop, node, SLOW_DAYS)


@inlined
def evidence(model: Arrays, a: Any, row: int) -> tuple[int, int, float, float]:
    """The slot of the two items' link; that of their kinds, or the same again if either has none; and its lifts."""
    b = model.nodes[row]
    broad = pair = find(model.partners, a, row)
    if a.kind and b.kind:
        a = model.nodes[a.kind]
        broad, b = find(model.partners, a, b.kind), model.nodes[b.kind]
    lift, shopper_lift = lifts(model.shop[0], model.links[broad], a, b)
    return pair, broad, lift, shopper_lift


@inlined
def _pairing(model: Arrays, work: Any, number: int, fade: float) -> int:
    """Weighs a candidate against the whole cart, and returns the lead that it goes with best."""
    shop, x, row = model.shop[0], work.features[number], work.rows[number]
    node = model.nodes[row]
    kind, sales = model.nodes[node.kind], _sales(shop, node)
    its_share, base = share(shop, node, kind), (sales + 0.1) / (shop.slow * fade + 2)
    best, strongest = 0, -1.0
    x[F.cart_chance] = 1e-7
    for lead in range(max(work.leads, 1)):
        a = model.nodes[work.lead_rows[lead] if work.leads else 0]
        pair_slot, broad_slot, lift, shopper_lift = evidence(model, a, row)
        pair, broad = model.links[pair_slot], model.links[broad_slot]
        kind_chance, usual, orders = base, 0.3 * base, _sales(shop, a)
        if a.kind and node.kind:
            kind_chance = broad.recent * fade / (_sales(shop, model.nodes[a.kind]) + 2) + 1e-5
            usual = kind_chance * its_share
        trust = _KIND_ORDERS if a.kind else 3.0
        chance = (pair.recent * fade + 0.05 * pair.shoppers + 0.3 * pair.after + trust * usual) / (orders + trust)
        chance *= work.lead_weights[lead] if work.leads else 1
        fitting = fit(broad, lift, shopper_lift)
        x[F.cart_chance] += chance
        if chance * fitting > strongest:
            best, strongest = lead, chance * fitting
            x[F.expected], x[F.fit], x[F.complement] = chance, fitting, is_complement(broad, lift, shopper_lift)
            x[F.pair_shoppers], x[F.pair_orders] = pair.shoppers + 0.5, pair.orders + 0.5
            x[F.pair_recent], x[F.pair_close] = pair.recent * fade + 0.2, (pair.close + 0.02) / (a.orders + 2)
            x[F.pair_viewed], x[F.pair_after] = pair.viewed + 1, pair.after + 1
            x[F.pair_chance] = (pair.recent * fade + 0.02) / (orders + 2)
            x[F.pair_reverse] = (pair.recent * fade + 0.02) / (sales + 2)
            x[F.pair_lift] = (pair.orders + 0.5) / (a.pair_orders * node.pair_orders / (shop.pair_orders[0] + 1) + 0.5)
            x[F.kind_shoppers], x[F.kind_chance] = broad.shoppers + 1, kind_chance
            work.related[number] = lift >= _RELATED_LIFT and broad.shoppers >= 2
            x[F.kind_lift], x[F.kind_shopper_lift] = lift + 0.5, shopper_lift + 0.5
            if pair.shoppers >= 2 and work.reasons[number] != source.RISING and work.reasons[number] != source.HABITS:
                work.reasons[number] = source.PAIRS
    x[F.kind_share], x[F.kind_slow] = its_share if node.kind else 1, (_sales(shop, kind) + 1) / (shop.slow * fade + 2)
    x[F.trend_slow], x[F.kind_repeats] = base, (kind.repeats + 1) / (kind.shoppers + 1)
    return best


@inlined
def _item(shop: Any, node: Any, a: Any, x: np.ndarray) -> None:
    sales = _sales(shop, node) + 0.5
    x[F.trend_fast] = (node.fast * decayed(shop, node, FAST_DAYS) + 0.1) / sales
    x[F.trend_medium] = (node.medium * decayed(shop, node, MEDIUM_DAYS) + 0.2) / sales
    x[F.trend_looks] = node.looks * decayed(shop, node, MEDIUM_DAYS) + 1
    x[F.trend_glances] = node.glances * decayed(shop, node, FAST_DAYS) + 0.3
    x[F.trend_age] = min(shop.clock - node.first_sold, 120.0) + 1 if node.orders else 0.5
    x[F.trend_idle] = min(shop.clock - node.last_sold, 120.0) + 0.25 if node.orders else 120.0
    x[F.item_shoppers], x[F.item_repeats] = node.shoppers + 1, (node.repeats + 0.5) / (node.orders + 3)
    x[F.item_size], x[F.anchor_size] = (node.size + 1) / (node.orders + 0.2), (a.size + 1) / (a.orders + 0.2)
    x[F.anchor_orders] = _sales(shop, a) + 1
    x[F.anchor_trend] = (a.medium * decayed(shop, a, MEDIUM_DAYS) + 0.2) / (_sales(shop, a) + 0.5)
    x[F.content_price] = node.price if node.price else 1
    x[F.content_price_ratio] = min(max(node.price / a.price, 1 / 64), 64) if node.price and a.price else 1
    shared = either = 0
    for half in range(len(a.words)):
        shared += popcount(a.words[half] & node.words[half])
        either += popcount(a.words[half] | node.words[half])
    x[F.content_words] = 4 * shared / (either + 0.5)
    x[F.content_brand] = node.brand != 0 and node.brand == a.brand
    x[F.content_rating] = rough_log2(node.rating + 1)


@inlined
def _personal(model: Arrays, who: Any, habit: Any, row: int, anchor: int, idle: float, x: np.ndarray) -> None:
    shopper, node, habits, index = who.shopper[0], model.nodes[row], who.habits, who.places
    kind, of_kind = model.nodes[node.kind], habits[habit_of(index, habits, node.kind)]
    of_anchor = habits[habit_of(index, habits, anchor)]
    of_anchor_kind = habits[habit_of(index, habits, model.nodes[anchor].kind)]
    x[F.own_times], x[F.own_weight] = habit.times + 0.5, rate(shopper, habit) + 1e-3
    x[F.own_since], x[F.own_due], x[F.own_kind_since], x[F.own_kind_due] = _LONG_AGO, 1, _LONG_AGO, 1
    if habit.times:
        x[F.own_since] = habit.last + idle + 0.1
        x[F.own_due] = x[F.own_since] / (usual_gap(habit, node, kind) or 30.0)
    if of_kind.times:
        x[F.own_kind_since] = of_kind.last + idle + 0.1
        x[F.own_kind_due] = x[F.own_kind_since] / (usual_gap(of_kind, kind, kind) or 30.0)
    together = popcount(habit.orders & of_anchor.orders)
    x[F.own_with_anchor] = (together + 0.1) / (popcount(of_anchor.orders) + 1)
    together = popcount(of_kind.orders & of_anchor_kind.orders)
    x[F.own_kind_with_anchor] = (together + 0.1) / (popcount(of_anchor_kind.orders) + 1)
    x[F.own_lately] = popcount(habit.orders & 0xFF) + (habit.orders & 1) + 1
    x[F.own_kind_weight] = rate(shopper, of_kind) + 1e-3
    x[F.own_kind_loyalty] = (habit.weight + x[F.kind_share]) / (of_kind.weight + 1)
    x[F.own_brand] = rate(shopper, habits[habit_of(index, habits, brand_key(node))]) + 1e-3
    x[F.own_anchor], x[F.own_refunded] = of_anchor.times + 1, habit.refunded
    x[F.own_orders], x[F.own_idle] = shopper.weight + 0.5, idle + 0.01
    x[F.own_size], x[F.own_variety] = (
        (shopper.lines + 1) / (shopper.orders + 1),
        (shopper.items + 1) / (shopper.lines + 1),
    )


@inlined
def _vectors(model: Arrays, shopper: Any, anchor: int, row: int, x: np.ndarray) -> None:
    a, b = model.vectors[anchor], model.vectors[row]
    plain = weighted = taste = gap = np.float32(0)
    for k in range(WIDTH):
        square = (a.source[k] - b.target[k]) * (a.source[k] - b.target[k])
        plain += square
        weighted += square * shopper.emphasis[k]
        taste += shopper.taste[k] * b.target[k]
    x[F.graph_distance], x[F.encoder_distance], x[F.encoder_taste] = plain, weighted - plain, taste
    a_room = b_room = np.float32(1)
    for k in range(layout.POINCARE_WIDTH):
        p, q = model.poincare[anchor, k], model.poincare[row, k]
        gap, a_room, b_room = gap + (p - q) * (p - q), a_room - p * p, b_room - q * q
    # The logarithm of cosh d, which is nearly d. 0 means that one of the two has no vector.
    x[F.poincare_distance] = rough_log2(1 + 2 * gap / (abs(a_room * b_room) + 1e-12)) * (a_room < 1 and b_room < 1)


@part
def _visit(model: Arrays, work: Any, request: np.ndarray) -> None:
    now, clicked = request[R.now], 0.0
    for at in range(clicks_of(request), len(request), 3):
        row, click, age = request[at], request[at + 1], max(now - request[at + 2], 0) / DAY
        clicked += age < 1 and click == source.VIEW
        number = work.index[slot_of(work, row)]
        if number:
            x = work.features[number - 1]
            x[F.visit_views] += click == source.VIEW and x[F.visit_views] < 4
            x[F.visit_carts] = 1 if click == source.CART else -1 if click == source.UNCART else x[F.visit_carts]
            x[F.visit_since], x[F.visit_place] = age + 1e-4, 6 - rough_log2((len(request) - at) / 3)
            x[F.expected] += 0.02 * (click == source.VIEW) / (1 + 24 * age)
    for at in range(work.trail):
        best = model.shortlists[work.trail_rows[at]]
        for place in range(TRAIL_PARTNERS):
            number = work.index[slot_of(work, best.rows[place])]
            if number:
                work.features[number - 1, F.visit_links] += best.weights[place] * work.trail_weights[at]
    for number in range(work.size):
        work.features[number, F.anchor_clicked] = clicked + 1


@part
def _fetch(model: Arrays, work: Any) -> None:
    """Asks for everything that the features will read, so that the waits overlap."""
    rows = work.rows[: work.size]
    for lead in work.lead_rows[: work.leads]:
        for row in rows:
            expect(model.partners, model.nodes[lead], row)
    for row in rows:
        prefetch(model.vectors, row, _TARGET, _VECTOR)
        prefetch(model.poincare, row, 0, _POINT)
    for lead in work.lead_rows[: min(work.leads, 2)]:
        for row in rows:
            prefetch(model.links, find(model.partners, model.nodes[lead], row), 0, _LINK)


@part
def describe(model: Arrays, work: Any, request: np.ndarray, who: Any) -> None:
    shop, shopper, fade = model.shop[0], who.shopper[0], fading(model.shop[0])
    idle = min(max(request[R.now] - shopper.latest, 0) / DAY, _LONG_AGO)
    _fetch(model, work)
    for number in range(work.size):
        x, row, habit = work.features[number], work.rows[number], who.habits[work.habits[number]]
        lead = _pairing(model, work, number, fade)
        anchor = work.lead_rows[lead] if work.leads else 0
        work.because[number] = work.lead_places[lead] if work.leads else -1
        _item(shop, model.nodes[row], model.nodes[anchor], x)
        _personal(model, who, habit, row, anchor, idle, x)
        _vectors(model, shopper, anchor, row, x)
        x[F.anchors], x[F.visit_since], x[F.visit_links] = work.leads + 1, _LONG_AGO, 1e-3
        x[F.visit_anchor_age] = 1 / work.lead_weights[lead] if work.leads else 1
        x[F.visit_views] = x[F.visit_carts] = x[F.visit_place] = 0
        # A habit counts for more the better it goes with the anchor, and for less while the last one should last.
        habitual = rate(shopper, habit) * min(x[F.own_due], 1.0) * min(x[F.kind_lift], 3.0)
        x[F.expected] = 0.5 * (x[F.expected] + x[F.cart_chance]) + 0.5 * habitual
    _visit(model, work, request)
    for number in range(work.size):
        for column in range(FEATURES):
            value = work.features[number, column]
            work.features[number, column] = work.mask[column] * (rough_log2(value) if column < F.complement else value)
