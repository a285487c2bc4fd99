"""What a feature may name as a parameter, besides other features.

`model`, `work`, `user` and the candidate's `number` are given.
"""

from typing import Any

from sidecart.models.ranking.declare import feature_input
from sidecart.models.ranking.habits import HABIT, gap_node
from sidecart.models.ranking.support import support_of
from sidecart.models.ranking.user_features import UserFeatures, brand_key, habit_of
from sidecart.models.ranking.workspace import ANCHOR, CANDIDATE, MATCH, ROUTINE, SUPPORT
from sidecart.models.tables.layout import LINK, NODE, Arrays
from sidecart.models.tables.links import link_between
from sidecart.models.tables.statistics import finest_group


@feature_input(CANDIDATE)
def candidate(work: Any, number: int) -> Any:
    return work.candidates[number]


@feature_input(MATCH)
def match(work: Any, number: int) -> Any:
    return work.matches[number]


@feature_input()
def settings(model: Arrays) -> Any:
    return model.settings[0]


@feature_input()
def shop(model: Arrays) -> Any:
    return model.shop[0]


@feature_input(NODE)
def item(model: Arrays, candidate: Any) -> Any:
    return model.nodes[candidate.row]


@feature_input(NODE)
def item_type(model: Arrays, item: Any) -> Any:
    """The item's type, or where it has none, its category."""
    return model.nodes[finest_group(item)]


@feature_input(NODE)
def item_gaps(model: Arrays, candidate: Any) -> Any:
    return gap_node(model, candidate.row)


@feature_input(ANCHOR)
def cart_line(work: Any, match: Any) -> Any:
    """The entry in `work.anchors` of the anchor that the item goes with best."""
    return work.anchors[match.number]


@feature_input(NODE)
def anchor(model: Arrays, cart_line: Any) -> Any:
    return model.nodes[cart_line.row]


@feature_input(LINK)
def pair(model: Arrays, match: Any) -> Any:
    """The link from the anchor to the item."""
    return model.links[match.pair_slot]


@feature_input()
def newest(model: Arrays, work: Any) -> Any:
    """The anchor that was picked last."""
    return model.nodes[work.anchors[0].row]


@feature_input()
def newest_type(model: Arrays, newest: Any) -> Any:
    return model.nodes[finest_group(newest)]


@feature_input(LINK)
def newest_pair(model: Arrays, work: Any, candidate: Any) -> Any:
    return link_between(model, work.anchors[0].row, candidate.row)


@feature_input(LINK)
def newest_type_pair(model: Arrays, newest: Any, item: Any) -> Any:
    return link_between(model, finest_group(newest), finest_group(item))


@feature_input(SUPPORT)
def type_support(work: Any, item: Any) -> Any:
    return support_of(work, finest_group(item))


@feature_input(SUPPORT)
def category_support(work: Any, item: Any) -> Any:
    return support_of(work, item.category)


@feature_input(ROUTINE)
def routine(work: Any, candidate: Any) -> Any:
    return work.routines[candidate.habit]


@feature_input()
def shopper(user: UserFeatures) -> Any:
    return user.shopper[0]


@feature_input(HABIT)
def habit(user: UserFeatures, candidate: Any) -> Any:
    return user.habits[candidate.habit]


@feature_input(HABIT)
def category_habit(user: UserFeatures, item: Any) -> Any:
    return habit_of(user, item.category)


@feature_input(HABIT)
def type_habit(user: UserFeatures, item: Any) -> Any:
    return habit_of(user, finest_group(item))


@feature_input(HABIT)
def brand_habit(user: UserFeatures, item: Any) -> Any:
    return habit_of(user, brand_key(item))


@feature_input(HABIT)
def anchor_habit(user: UserFeatures, cart_line: Any) -> Any:
    return user.habits[cart_line.habit]


@feature_input(HABIT)
def anchor_category_habit(user: UserFeatures, cart_line: Any) -> Any:
    return user.habits[cart_line.category_habit]


@feature_input()
def item_vectors(model: Arrays, candidate: Any) -> Any:
    """From the network: `source` is an item's vector as an anchor, and `target` as a complement."""
    return model.vectors[candidate.row]


@feature_input()
def anchor_vectors(model: Arrays, cart_line: Any) -> Any:
    return model.vectors[cart_line.row]


@feature_input()
def anchor_point(model: Arrays, cart_line: Any) -> Any:
    """Its place in the Poincare ball, or the origin if it has none."""
    return model.poincare[cart_line.row]


@feature_input()
def item_point(model: Arrays, candidate: Any) -> Any:
    return model.poincare[candidate.row]


@feature_input()
def item_opinion(model: Arrays, candidate: Any) -> Any:
    """The item's factors in the satisfaction model."""
    return model.opinions[candidate.row if candidate.row < len(model.opinions) else 0]
