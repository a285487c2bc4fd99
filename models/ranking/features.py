"""What the ranker is told about each candidate. Serving and training both get their features from here."""

from typing import Any, NamedTuple

import numpy as np

from sidecart.models.compiled import inlined, part
from sidecart.models.counting.shortlists import share
from sidecart.models.ranking import workspace as source
from sidecart.models.ranking.candidates import slot_of
from sidecart.models.ranking.habits import Who, brand_key, crowd_of, habit_of, rate, usual_gap
from sidecart.models.ranking.workspace import TRAIL_PARTNERS
from sidecart.models.simd.lanes import LANES, Lanes, popcount, rough_log2, single, spread, total, where
from sidecart.models.simd.memory import load, prefetch, put, take
from sidecart.models.tables import layout
from sidecart.models.tables.layout import FAST_DAYS, FEATURES, MEDIUM_DAYS, SLOW_DAYS, WIDTH, Arrays
from sidecart.models.tables.links import decayed, expect, expect_link, fading, find, fit, is_complement, kin, kinship


class Features(NamedTuple):
    """Rows of a block that has a lane for each candidate. "The anchor" is the one that it goes with best."""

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
_POINT, _NODE = 4 * layout.POINCARE_WIDTH, layout.NODE.itemsize
_LONG_AGO, _UNKNOWN_GAP = 1000.0, 30.0  # Days.
_RELATED_LIFT = 1.5
_KIND_ORDERS = 30.0  # An anchor with this many orders speaks for itself as much as its kind does.


@inlined
def _sales(shop: Any, node: Any) -> Lanes:
    return node.slow * decayed(shop, node, SLOW_DAYS)


@inlined
def _pairing(model: Arrays, work: Any, first: int, fade: float, x: np.ndarray) -> Lanes:
    """Weighs candidates against the whole cart, and returns the lead that each goes with best."""
    shop, rows, reasons = model.shop[0], take(work.rows, first), take(work.reasons, first)
    node, all_orders = model.nodes[rows], shop.slow * fade + 2
    kinds = node.kind
    kind, sales = model.nodes[kinds], _sales(shop, node)
    its_share, base = share(shop, node, kind), (sales + 0.1) / all_orders
    x[F.kind_slow], x[F.kind_repeats] = (_sales(shop, kind) + 1) / all_orders, (kind.repeats + 1) / (kind.shoppers + 1)
    x[F.kind_share], x[F.trend_slow] = where(kinds != 0, its_share, 1), base
    best = pair_slot = broad_slot = rows * 0
    strongest = chance = kind_chance = lift = shopper_lift = spread(-1)
    cart_chance = spread(1e-7)
    for lead in range(max(work.leads, 1)):
        anchor = work.lead_rows[lead]
        a, slot = model.nodes[anchor], find(model.partners, model.nodes[anchor], rows)
        broad, lifted, shopper_lifted = kinship(model, anchor, rows, kinds)
        pair, by_kind, trust = model.links[slot], (kinds != 0) & (a.kind != 0), _KIND_ORDERS if a.kind else 3.0
        of_kind = model.links[broad].recent * (fade / (_sales(shop, model.nodes[a.kind]) + 2)) + 1e-5
        usual = where(by_kind, of_kind * its_share, 0.3 * base)
        evidence = pair.recent * fade + 0.05 * pair.shoppers + 0.3 * pair.after + trust * usual
        likely = evidence * (work.lead_weights[lead] / (_sales(shop, a) + trust))
        cart_chance += likely
        strength = likely * fit(model.links[broad], lifted, shopper_lifted)
        better, strongest = strength > strongest, max(strength, strongest)
        best, chance = where(better, lead, best), where(better, likely, chance)
        pair_slot, broad_slot = where(better, slot, pair_slot), where(better, broad, broad_slot)
        lift, shopper_lift = where(better, lifted, lift), where(better, shopper_lifted, shopper_lift)
        kind_chance = where(better, where(by_kind, of_kind, base), kind_chance)
        paired = better & (pair.shoppers >= 2) & (reasons != source.RISING) & (reasons != source.HABITS)
        reasons = where(paired, source.PAIRS, reasons)
    a, pair, link = model.nodes[work.lead_rows[best]], model.links[pair_slot], model.links[broad_slot]
    recent, orders, anchor_sales = pair.recent * fade, pair.orders + 0.5, _sales(shop, a)
    x[F.fit], x[F.complement], x[F.kind_shoppers], related = (
        fit(link, lift, shopper_lift),
        is_complement(link, lift, shopper_lift),
        link.shoppers + 1,
        (lift >= _RELATED_LIFT) & (link.shoppers >= 2),
    )
    x[F.expected], x[F.cart_chance], x[F.kind_chance] = chance, cart_chance, kind_chance
    x[F.pair_shoppers], x[F.pair_orders] = pair.shoppers + 0.5, orders
    x[F.pair_recent], x[F.pair_close] = recent + 0.2, (pair.close + 0.02) / (a.orders + 2)
    x[F.pair_viewed], x[F.pair_after] = pair.viewed + 1, pair.after + 1
    x[F.pair_chance], x[F.pair_reverse] = (recent + 0.02) / (anchor_sales + 2), (recent + 0.02) / (sales + 2)
    x[F.pair_lift] = orders / (a.pair_orders * node.pair_orders / (shop.pair_orders[0] + 1) + 0.5)
    x[F.kind_lift], x[F.kind_shopper_lift] = lift + 0.5, shopper_lift + 0.5
    put(work.related, first, related)
    put(work.reasons, first, reasons)
    return best


@inlined
def _item(shop: Any, node: Any, a: Any, x: np.ndarray) -> None:
    fast, medium = decayed(shop, node, FAST_DAYS), decayed(shop, node, MEDIUM_DAYS)
    sales, anchor_sales, orders = _sales(shop, node) + 0.5, _sales(shop, a), node.orders
    price, anchor_price, brand = node.price, a.price, node.brand
    shared = popcount(a.even_words & node.even_words) + popcount(a.odd_words & node.odd_words)
    either = popcount(a.even_words | node.even_words) + popcount(a.odd_words | node.odd_words)
    x[F.trend_fast], x[F.trend_medium] = (node.fast * fast + 0.1) / sales, (node.medium * medium + 0.2) / sales
    x[F.trend_looks], x[F.trend_glances] = node.looks * medium + 1, node.glances * fast + 0.3
    x[F.trend_age] = where(orders != 0, min(shop.clock - node.first_sold, 120.0) + 1, 0.5)
    x[F.trend_idle] = where(orders != 0, min(shop.clock - node.last_sold, 120.0) + 0.25, 120.0)
    x[F.item_shoppers], x[F.item_repeats] = node.shoppers + 1, (node.repeats + 0.5) / (orders + 3)
    x[F.item_size], x[F.anchor_size] = (node.size + 1) / (orders + 0.2), (a.size + 1) / (a.orders + 0.2)
    x[F.anchor_orders] = anchor_sales + 1
    x[F.anchor_trend] = (a.medium * decayed(shop, a, MEDIUM_DAYS) + 0.2) / (anchor_sales + 0.5)
    x[F.content_price] = where(price != 0, price, 1)
    ratio = min(max(price / max(anchor_price, 1e-20), 1 / 64), 64)
    x[F.content_price_ratio] = where((price != 0) & (anchor_price != 0), ratio, 1)
    x[F.content_words] = 4 * shared / (either + 0.5)
    x[F.content_brand] = (brand != 0) & (brand == a.brand)
    x[F.content_rating] = rough_log2(node.rating + 1)


@inlined
def _personal(model: Arrays, work: Any, who: Who, first: int, x: np.ndarray) -> None:
    rows, leads, idle = take(work.rows, first), take(work.because, first), min(work.idle, _LONG_AGO)
    habit = who.habits[take(work.habits, first)]
    shopper, node, habits = who.shopper[0], model.nodes[rows], who.habits
    kinds, times, orders = node.kind, habit.times, habit.orders
    of_kind, of_brand = habits[habit_of(who, kinds)], habits[habit_of(who, brand_key(node))]
    of_anchor, of_anchor_kind = habits[work.lead_habits[leads]], habits[work.lead_kind_habits[leads]]
    since, kind_since = habit.last + idle + 0.1, of_kind.last + idle + 0.1
    due = where(times != 0, since / usual_gap(habit, crowd_of(model.nodes, rows, kinds), _UNKNOWN_GAP), 1)
    had_kind, kind_due = of_kind.times != 0, kind_since / usual_gap(of_kind, model.nodes[kinds], _UNKNOWN_GAP)
    own_rate, kind_rate = rate(shopper, habit), rate(shopper, of_kind)
    x[F.own_kind_loyalty] = (habit.weight + load(x, F.kind_share, 0)) / (of_kind.weight + 1)
    x[F.own_times], x[F.own_weight], x[F.own_kind_weight] = times + 0.5, own_rate + 1e-3, kind_rate + 1e-3
    x[F.own_since], x[F.own_due] = where(times != 0, since, _LONG_AGO), due
    x[F.own_kind_since], x[F.own_kind_due] = where(had_kind, kind_since, _LONG_AGO), where(had_kind, kind_due, 1)
    x[F.own_with_anchor] = _share_of(orders, of_anchor.orders)
    x[F.own_kind_with_anchor] = _share_of(of_kind.orders, of_anchor_kind.orders)
    x[F.own_lately] = popcount(orders & 0xFF) + (orders & 1) + 1
    x[F.own_brand] = rate(shopper, of_brand) + 1e-3
    x[F.own_anchor], x[F.own_refunded] = of_anchor.times + 1, habit.refunded
    x[F.own_orders], x[F.own_idle] = spread(shopper.weight + 0.5), spread(idle + 0.01)
    x[F.own_size] = spread((shopper.lines + 1) / (shopper.orders + 1))
    x[F.own_variety] = spread((shopper.items + 1) / (shopper.lines + 1))
    # A habit counts for more the better it goes with the anchor, and for less while the last one should last.
    habitual = own_rate * min(due, 1.0) * min(load(x, F.kind_lift, 0), 3.0)
    x[F.expected] = 0.5 * (load(x, F.expected, 0) + load(x, F.cart_chance, 0) + habitual)


@inlined
def _share_of(orders: Lanes, anchor_orders: Lanes) -> Lanes:
    return (popcount(orders & anchor_orders) + 0.1) / (popcount(anchor_orders) + 1)


@part
def _vectors(model: Arrays, work: Any, shopper: Any) -> None:
    for number in range(work.size):
        anchor, row = work.lead_rows[work.because[number]], work.rows[number]
        a, b, x, lane = model.vectors[anchor], model.vectors[row], work.features[number // LANES], number % LANES
        plain = extra = taste = spread(0)
        for k in range(0, WIDTH, LANES):
            apart = take(a.source, k) - take(b.target, k)
            plain += apart * apart
            extra += apart * apart * (take(shopper.emphasis, k) - 1)
            taste += take(shopper.taste, k) * take(b.target, k)
        p, q = load(model.poincare, anchor, 0), load(model.poincare, row, 0)
        a_room, b_room, gap = single(1) - total(p * p), single(1) - total(q * q), total((p - q) * (p - q))
        x[F.graph_distance, lane], x[F.encoder_distance, lane] = total(plain), total(extra)
        x[F.encoder_taste, lane] = total(taste)
        # The logarithm of cosh d, which is nearly d. 0 means that one of the two has no vector.
        cosh = single(1) + single(2) * gap / (abs(a_room * b_room) + single(1e-12))
        x[F.poincare_distance, lane] = where((a_room < 1) & (b_room < 1), rough_log2(cosh), single(0))


@part
def _visit(model: Arrays, work: Any) -> None:
    clicked = 0
    for at in range(work.clicks - 1, -1, -1):
        click, age = work.click_kinds[at], work.click_ages[at]
        clicked += (age < 1) & (click == source.VIEW)
        number = work.index[slot_of(work, work.click_rows[at])] - 1
        if number >= 0:
            x = work.features[number // LANES, :, number % LANES]
            x[F.visit_views] += click == source.VIEW and x[F.visit_views] < 4
            x[F.visit_carts] = 1 if click == source.CART else -1 if click == source.UNCART else x[F.visit_carts]
            x[F.visit_since], x[F.visit_place] = age + 1e-4, 6 - rough_log2(at + 1)
            x[F.expected] += 0.02 * (click == source.VIEW) / (1 + 24 * age)
    for at in range(work.trail):
        best = model.shortlists[work.trail_rows[at]]
        for place in range(TRAIL_PARTNERS):
            number = work.index[slot_of(work, best.rows[place])] - 1
            if number >= 0:
                weight = best.weights[place] * work.trail_weights[at]
                work.features[number // LANES, F.visit_links, number % LANES] += weight
    for first in range(0, work.size, LANES):
        work.features[first // LANES][F.anchor_clicked] = spread(clicked + 1)


@part
def _fetch(model: Arrays, work: Any) -> None:
    """Asks for everything that the features will read, so that the waits overlap."""
    for first in range(0, work.size, LANES):
        rows = take(work.rows, first)
        kinds = model.nodes[rows].kind
        for lead in work.lead_rows[: work.leads]:
            expect(model, model.nodes[lead], rows)
            expect(model, *kin(model.nodes, lead, rows, kinds))
        prefetch(model.nodes, kinds, 0, _NODE)
    for first in range(0, work.size, LANES):
        rows = take(work.rows, first)
        kinds = model.nodes[rows].kind
        for lead in work.lead_rows[: work.leads]:
            expect_link(model, model.nodes[lead], rows)
            expect_link(model, *kin(model.nodes, lead, rows, kinds))


@part
def describe(model: Arrays, work: Any, who: Who) -> None:
    shop, fade = model.shop[0], fading(model.shop[0])
    _fetch(model, work)
    for lead in range(max(work.leads, 1)):
        row = work.lead_rows[lead]
        work.lead_habits[lead], work.lead_kind_habits[lead] = habit_of(who, row), habit_of(who, model.nodes[row].kind)
    for first in range(0, work.size, LANES):
        x, rows = work.features[first // LANES], take(work.rows, first)
        prefetch(model.vectors, rows, _TARGET, _VECTOR)
        prefetch(model.poincare, rows, 0, _POINT)
        leads = _pairing(model, work, first, fade, x)
        put(work.because, first, leads)
        _item(shop, model.nodes[rows], model.nodes[work.lead_rows[leads]], x)
        _personal(model, work, who, first, x)
        x[F.anchors], x[F.visit_since], x[F.visit_links] = spread(work.leads + 1), spread(_LONG_AGO), spread(1e-3)
        x[F.visit_anchor_age] = 1 / work.lead_weights[leads]
        x[F.visit_views] = x[F.visit_carts] = x[F.visit_place] = spread(0)
    _vectors(model, work, who.shopper[0])
    _visit(model, work)
    for first in range(0, work.size, LANES):
        x = work.features[first // LANES]
        for row in range(F.complement):
            x[row] = work.mask[row] * rough_log2(load(x, row, 0))
        for row in range(F.complement, FEATURES):
            x[row] = work.mask[row] * load(x, row, 0)
