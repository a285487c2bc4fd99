"""Whether an item is a substitute for an anchor, and so no complement of it.

Being of one type or one family is a presumption, which evidence can overrule: a memory card that is in every camera
order is a complement, though the shop calls both Electronics. Being bought together is not always such evidence, since
shoppers also buy three flavours of one yoghurt. So things that look alike by title and price stay substitutes.
"""

from typing import Any

from sidecart.models.arithmetic import count_bits
from sidecart.models.compiled import inlined, jitable
from sidecart.models.tables.affinity import group_affinity, have_group_affinity, is_complement, pair_affinity
from sidecart.models.tables.layout import Arrays
from sidecart.models.tables.links import link_between
from sidecart.models.tables.nearness import weight_of_nearness

_LEAST_SHOPPERS, _LEAST_LIFT = 3.0, 1.5  # Before a pair's own orders can overrule anything.
_ACCESSORY_PRICE_RATIO = 2.5


@inlined
def is_viewed_instead(settings: Any, link: Any) -> bool:
    """Viewed together, but hardly ever bought together."""
    return (
        link.viewed >= settings.substitute_viewers and link.orders * settings.substitute_viewers_per_order < link.viewed
    )


@inlined
def is_same_family(a: Any, b: Any) -> bool:
    return a.family != 0 and a.family == b.family


@inlined
def shared_terms(a: Any, b: Any) -> int:
    return count_bits(a.even_words & b.even_words) + count_bits(a.odd_words & b.odd_words)


@inlined
def _terms(node: Any) -> int:
    return count_bits(node.even_words) + count_bits(node.odd_words)


@inlined
def _have_same_terms(a: Any, b: Any) -> bool:
    return a.even_words == b.even_words and a.odd_words == b.odd_words


@inlined
def are_title_variants(a: Any, b: Any) -> bool:
    """The same thing in another size, colour or pattern, where the catalogue gives no parent.

    Sizes have one title but for a size word. Colours have one price, and a like title.
    """
    if a.category != b.category or a.brand != b.brand:
        return False
    if _have_same_terms(a, b):
        return a.size != b.size and _terms(a) > 0
    if a.price != b.price or not a.price:
        return False
    shared = shared_terms(a, b)
    return shared >= 2 and (2 * shared > min(_terms(a), _terms(b)) or (a.type == b.type and a.type != a.category))


@inlined
def may_be_substitute(a: Any, b: Any) -> bool:
    """False for most pairs, and quick to tell."""
    may_be_variant = (a.price != 0 and a.price == b.price) or _have_same_terms(a, b)
    return (a.type != 0 and a.type == b.type) or is_same_family(a, b) or may_be_variant


@inlined
def have_like_titles(a: Any, b: Any) -> bool:
    """More than two thirds of the terms of each are in the other."""
    return shared_terms(a, b) >= 2 and 3 * shared_terms(a, b) > 2 * max(_terms(a), _terms(b))


@jitable
def is_substitute(model: Arrays, anchor: int, row: int) -> bool:
    settings, a, b = model.settings[0], model.nodes[anchor], model.nodes[row]
    if are_title_variants(a, b):
        return True
    if a.type and a.type == b.type:
        return not _is_needed_with(model, anchor, row)
    if not is_same_family(a, b) or not have_group_affinity(a, b) or not (a.type and b.type):
        return False
    if not _have_one_head_noun(model, a, b):
        shop, groups = model.shop[0], group_affinity(model, a, b)
        if groups.near_lift >= settings.complement_near_lift and weight_of_nearness(shop) > 0.5:
            return False
        # Within a narrow family, most types share orders with each other, so it takes much more to stand out.
        strong = groups.chance >= settings.overruling_share and groups.lift >= settings.overruling_lift
        if is_complement(settings, shop, groups) and (strong or not a.is_narrow):
            return False
    return not _is_needed_with(model, anchor, row)


@inlined
def _have_one_head_noun(model: Arrays, a: Any, b: Any) -> bool:
    """Such as "tea", for green tea and mint tea. A group's node holds the terms that many of its titles end in."""
    return a.is_narrow and a.category == b.category and shared_terms(model.nodes[a.type], model.nodes[b.type]) > 0


@inlined
def _is_needed_with(model: Arrays, anchor: int, row: int) -> bool:
    """Whether the pair's own orders show it, and it is not just more of the same."""
    a, b, link = model.nodes[anchor], model.nodes[row], link_between(model, anchor, row)
    if link.shoppers < _LEAST_SHOPPERS or link.orders < model.settings[0].overruling_share * a.orders:
        return False
    if pair_affinity(model, anchor, row).lift < _LEAST_LIFT:
        return False
    if min(a.price, b.price) > 0 and max(a.price, b.price) >= _ACCESSORY_PRICE_RATIO * min(a.price, b.price):
        return not _have_same_terms(a, b)
    if _have_same_terms(a, b):  # Then the titles say nothing, as with "Item 17" and "Item 18".
        return not a.is_narrow
    one_learned_type = a.type == b.type and a.type != a.category
    return not one_learned_type and not a.is_narrow and 2 * shared_terms(a, b) < max(_terms(a), _terms(b))
