"""Opens patches of tensor layout 2, which Sidecart 0.1 wrote, by rewriting them in today's layout as they are read."""

import numpy as np

from sidecart.models.patch import LEARNER_ONLY, Patch
from sidecart.models.shop import DAY_MS, INTENTS
from sidecart.models.tables import layout
from sidecart.models.tables.layout import floats, ints, record
from sidecart.models.tables.records import Records, Tensors

# The old records, with today's name for each field that lives on.
_NODE = record(
    **dict.fromkeys(("status", "category", "family", "product", "brand"), "i4"),
    **{"price": "f4", "even_words": "i8", "odd_words": "i8", "rating": "f4", "satisfaction": "f4"},
    **dict.fromkeys(("link_start", "link_slots", "members_row"), "i4"),
    **dict.fromkeys(
        """last_seen first_sold last_sold orders shoppers pair_orders pair_shoppers clicks repeats log_gaps
        squared_log_gaps decayed_to sales_2d sales_12d sales_60d clicks_12d clicks_2d order_lines""".split(),  # noqa: SIM905
        "f4",
    ),
)
_SHOP = record(
    **{"now": "f8", "now_ms": "i8", "latest_ms": "i8", "outlier_streak": "i8", "landmark": "f8"},
    **dict.fromkeys(("orders", "lines", "checksum", "refunds", "trainings"), "i8"),
    **{"recent": "f8", "pair_orders": ("f8", (2,)), "pair_shoppers": ("f8", (2,)), "used_slots": "i8"},
    **{"spare": ints(10), "best_sellers": ints(1024)},
)
_FEATURES = """
    expected fit cart_chance anchors anchor_orders anchor_size anchor_trend views_today pair_shoppers pair_orders
    pair_recent pair_close pair_viewed pair_after pair_chance pair_reverse pair_lift type_shoppers type_lift
    type_shopper_lift type_chance type_share type_sales type_repeats trend_2d trend_12d item_sales
    clicks_12d clicks_2d item_age item_idle item_shoppers item_repeats item_size price price_ratio own_times own_rate
    own_since own_due own_with_anchor own_lately own_category_rate own_category_since own_category_due
    own_category_with_anchor own_loyalty own_brand_rate own_anchor own_orders own_size own_variety own_idle visit_since
    visit_links anchor_age complement visit_views visit_carts visit_recency own_refunded shared_words same_brand rating
    poincare_distance graph_distance encoder_distance encoder_taste
""".split()  # noqa: SIM905
_LINK = record(**dict.fromkeys(("orders", "shoppers", "recent", "close", "viewed", "after"), "f4"))
_WIDENED = {  # Tables that have only gained fields.
    "links": _LINK,
    "shortlists": record(rows=ints(80), weights=floats(80), rising=ints(2)),
    "neighbours": record(poincare=ints(8), graph=ints(8), embedding=ints(8)),
    "encoder": record(
        **{"attends": "f4", "reads_orders": "f4", "positions": floats(16, 32), "profile": floats(256, 32)},
        **{"attention": floats(33, 96), "merge": floats(33, 32), "widen": floats(33, 64), "narrow": floats(65, 32)},
        head=floats(33, 64),
    ),
}
_MEMBERS = record(rows=ints(24), weights=floats(24))
_RANKER = record(direct=floats(68), first=floats(69, 48), second=floats(49, 16), last=floats(16))
_IDLE_DAYS, _UNBOUNDED = 400, 1e30


def upgrade(patch: Patch) -> Patch:
    tensors = dict(patch.tensors)
    for table, old_type in _WIDENED.items():
        _convert(tensors, table, old_type, layout.RECORD_TABLES[table])
    if (members := _convert(tensors, "members", _MEMBERS, layout.MEMBERS)) is not None:
        members["partner_filter"] = 0xFF  # It lets everything through, until the learner has made it.
    if (nodes := _convert(tensors, "nodes", _NODE, layout.NODE)) is not None:
        _complete_nodes(nodes)
    if (shop := _convert(tensors, "shop", _SHOP, layout.SHOP)) is not None:
        old = patch.tensors["shop/values"].view(_SHOP).reshape(-1)
        shop["origin"] = np.maximum(old["now_ms"], old["latest_ms"]) / DAY_MS - old["now"]
        shop["counted_orders"] = old["orders"]
        shop["idle_before"] = np.maximum(old["now"] - _IDLE_DAYS, 0)
        shop["landmark_decay"] = np.exp2((old["landmark"] - old["now"]) / 60)
    if "ranker/values" in tensors:
        tensors |= _ranker_by_name(tensors["ranker/values"].view(_RANKER).reshape(-1)[0], patch.whole)
    if LEARNER_ONLY + "ledger/values" in tensors:
        entries = _convert(tensors, LEARNER_ONLY + "ledger", record(key="i8"), layout.LEDGER)
        assert entries is not None
        entries["times"] = entries["key"] != 0
    tensors = {name: tensor for name, tensor in tensors.items() if not name.startswith("ranker/")}
    return patch._replace(tensors=tensors, meta=patch.meta | {"layout": layout.LAYOUT})


def _convert(tensors: Tensors, table: str, old_type: np.dtype, new_type: np.dtype) -> np.ndarray | None:
    """Replaces a table's values with records of the new type, and returns those. New fields are zero."""
    if (values := tensors.get(f"{table}/values")) is None:
        return None
    old = values.view(old_type).reshape(-1)
    new = np.zeros(len(old), new_type)
    for field in set(old_type.names or ()) & set(new_type.names or ()):
        new[field] = old[field]
    tensors[f"{table}/values"] = new.view(np.uint8).reshape(len(new), new_type.itemsize)
    return new


def _complete_nodes(nodes: np.ndarray) -> None:
    nodes["level"][nodes["status"] == layout.NOT_AN_ITEM] = layout.GROUP
    nodes["type"], nodes["is_narrow"], nodes["own_orders"] = nodes["category"], nodes["family"] != 0, nodes["orders"]
    nodes["listed_at"] = -layout.NEVER_IDLE
    nodes["has_content"] = (nodes["even_words"] | nodes["odd_words"]) != 0
    in_catalogue = (nodes["has_content"] | nodes["category"] | nodes["brand"]) != 0
    nodes["last_seen"][in_catalogue & (nodes["status"] != layout.RETIRED)] = layout.NEVER_IDLE
    unconfirmed = ~in_catalogue & (nodes["orders"] == 0) & (nodes["price"] == 0) & (nodes["clicks"] > 0)
    nodes["status"][unconfirmed & (nodes["status"] == layout.ON_SALE)] = layout.CLICKED_ONLY


def _ranker_by_name(ranker: np.ndarray, whole: bool) -> Tensors:
    """It becomes the ranker of the first intent, complements."""
    weights = Records("feature_weights", layout.FEATURE_WEIGHTS, size=len(_FEATURES))
    layers = Records("ranker_layers", layout.RANKER_LAYERS, size=len(INTENTS))
    weights.rows["name"], weights.rows["low"], weights.rows["high"] = _FEATURES, -_UNBOUNDED, _UNBOUNDED
    weights.rows["direct"], weights.rows["hidden"] = ranker["direct"], ranker["first"][:-1]
    weights.rows["to_chance"][_FEATURES.index("expected")] = np.log(2)
    layers.rows[0] = ranker["first"][-1], ranker["second"], ranker["last"], 0, 0
    weights.changed[:] = layers.changed[:] = True
    return weights.dump(whole) | layers.dump(whole)
