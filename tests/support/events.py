"""Events for tests, and a small shop whose right answers are obvious."""

import json
import random

T0 = 1_767_225_600_000
PAIRS = {"pasta": "sauce", "chips": "salsa", "coffee": "filters", "cereal": "milk", "hotdog": "buns", "gin": "tonic"}
KINDS = [*PAIRS, *PAIRS.values()]
ITEMS = [f"{kind}-{n}" for kind in KINDS for n in range(4)]


def click(kind, user, item, ts=0, **more):
    return {"type": kind, "user_id": user, "item_id": item, "ts": T0 + ts, **more}


def view(user, item, ts=0, **more):
    return click("view", user, item, ts, **more)


def cart(user, item, ts=0, **more):
    return click("cart", user, item, ts, **more)


def purchase(user, order, items, ts=0, **more):
    lines = [{"item_id": item} for item in items]
    return {"type": "purchase", "user_id": user, "order_id": order, "items": lines, "ts": T0 + ts, **more}


def other(kind, user, ts=0, **more):
    return {"type": kind, "user_id": user, "ts": T0 + ts, **more}


def item(item_id, **more):
    kind = item_id.partition("-")[0]
    return {"type": "item", "item_id": item_id, "title": item_id, "category": ["food", kind, kind], **more}


def basket(rng, taste):
    """One or two pairs. A shopper mostly has their own pasta, and always their own sauce; so with the other pairs."""
    firsts = {
        first: rng.choice((taste, taste, rng.randrange(4))) for first in rng.sample(list(PAIRS), rng.randint(1, 2))
    }
    return [item_id for first, n in firsts.items() for item_id in (f"{first}-{n}", f"{PAIRS[first]}-{taste}")]


def history(orders=600):
    rng = random.Random(0)
    shoppers = [rng.randrange(60) for _ in range(orders)]
    return [item(item_id) for item_id in ITEMS] + [
        purchase(f"regular{who}", f"h{n}", basket(rng, who % 4), (n - orders) * 3_600_000)
        for n, who in enumerate(shoppers)
    ]


def traffic(seed, count, users):
    """Every kind of event, nearly in time order, with duplicates. Some shoppers log in, and some ask to be erased.

    Those who will be erased buy and return nothing: whether the learner meets those first is a matter of timing.
    """
    rng, events, orders, baskets, merged = random.Random(seed), [], {}, {}, set()
    for n in range(count):
        who = rng.randrange(users)
        user, ts, roll = f"u{who}", n * 10 - rng.choice((0, 0, 0, 0, 5000)), rng.random()
        if who % 10 == 1 and rng.random() < 0.5:
            user = f"guest{who}"
        ids = {"event_id": f"e{n}"} if n % 3 else {}
        if roll < 0.02 and events:
            event = rng.choice(events[-500:])
        elif roll < 0.12 and who % 20 != 2:
            event = purchase(user, orders.setdefault(user, f"first{n}") if roll < 0.03 else f"o{n}", [], ts, **ids)
            lines = [{"item_id": item_id, "quantity": 1} for item_id in basket(rng, who % 4)]
            event["items"] = baskets.setdefault(event["order_id"], lines)  # A retry has a new time, but the same lines.
        elif roll < 0.13 and who % 20 != 2:
            event = other("refund", user, ts, order_id=orders.get(user, "unknown"), **ids)
        elif roll < 0.14:
            event = other("profile", user, ts, attributes={"region": rng.choice("NSEW")})
        elif roll < 0.20 and user.startswith("guest") and user not in merged:
            merged.add(user)
            event = other("merge", user, ts, into=f"u{who}")
        elif roll < 0.20 and who % 20 == 2:
            event = other("erase", user, ts)
        else:
            event = click(
                rng.choice(("view", "view", "view", "cart", "cart", "uncart")), user, rng.choice(ITEMS), ts, **ids
            )
        events.append(event)
    return events


def write(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path
