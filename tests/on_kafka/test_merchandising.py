"""Rules and stock, changed under a running worker."""

import json
import time

from tests.support.events import ITEMS, cart, click, item, other, purchase, view

EXPERIMENT = """
[[rules]]
type = "experiment"
id = "trial"
arms = [{name = "usual", share = 1}, {name = "short", share = 1, count = 3, version = "v1"},
        {name = "none", share = 1, holdout = true}]
"""


def shown(found):
    return [line["item_id"] for line in found["items"]]


def test_a_change_of_rules_or_stock_is_in_force_on_the_very_next_list(shop):
    def next_list():
        shop.send(view("u", "pasta-0", len(asked), event_id=f"e{len(asked)}"))
        asked.append(shown(shop.list_for("u", f"e{len(asked)}")))
        assert len(asked[-1]) == 10
        return asked[-1]

    asked = []
    (file := shop.folder / "rules.toml").write_text("")
    shop.send(*map(item, ITEMS))
    shop.start("worker", "--rules", file)
    next_list()
    for n in range(3):
        rule = {"type": "block", "id": f"r{n}", "items": asked[-1][:1]}
        shop.send_raw([(shop.names.rules, rule["id"], json.dumps(rule))])
        assert rule["items"][0] not in next_list()
        shop.send(item(gone := asked[-1][0], in_stock=False))
        assert gone not in next_list()
    file.write_text('[[rules]]\ntype = "pin"\nid = "p"\nitems = ["gin-3"]\nposition = 2')
    assert next_list()[1] == "gin-3"
    file.write_text("[[rules]]\nhalf written")
    shop.send_raw([(shop.names.rules, "bad", b'{"type": "block", "id": "bad"}')])
    assert next_list()[1] == "gin-3"
    shop.run("rules", "delete", "r0", "r1", "r2")
    assert next_list()[0] == asked[0][0]
    assert b"`items`" in dict(shop.until(lambda: list(shop.records(shop.names.dead_letters)))[0].headers())["reason"]


def test_those_who_were_shown_an_item_get_a_new_list_when_it_sells_out_even_across_a_restart(shop):
    worker = shop.start("worker", count=1)
    shop.send(cart("u", "pasta-0", event_id="e"), cart("v", "gin-0", event_id="e"))
    untouched = shop.list_for("v", "e")
    for restart in (False, True):
        gone = shown(shop.list_for("u", "e"))[0]
        if restart:
            shop.stop(worker, kill=True)
        shop.send(item(gone, in_stock=False))
        if restart:
            shop.start("worker", count=1)
        shop.until(lambda gone=gone: gone not in shown(shop.lists()["u"]))
        if not restart:
            assert [json.loads(r.value()) for r in shop.records(shop.names.output) if r.key() == b"v"] == [untouched]


def test_an_experiment_splits_shoppers_and_reports_each_arm(shop):
    (file := shop.folder / "rules.toml").write_text(EXPERIMENT)
    shop.run("rules", "set", file)
    shop.start("worker")
    shop.send(*(cart(f"u{n}", "gin-0") for n in range(60)))
    shop.settle()
    lists = shop.lists()
    assert {(found["arm"], len(found["items"])) for found in lists.values()} == {
        ("usual", 10),
        ("short", 3),
        ("none", 0),
    }
    for user, found in lists.items():
        if found["items"]:
            shop.send(other("impression", user, 1, rec_id=found["rec_id"]))
        if found["arm"] == "short":
            shop.send(
                click("cart", user, shown(found)[0], 2, rec_id=found["rec_id"]), purchase(user, "o", shown(found), 3)
            )
    arms = {arm["arm"]: arm for arm in json.loads(shop.run("experiment", "--json").stdout)["arms"]}
    assert sum(arm["shoppers"] for arm in arms.values()) == 60
    assert (arms["usual"]["click_rate"]["value"], arms["short"]["attach_rate"]["value"]) == (0, 1)
    assert arms["usual"]["click_rate"]["high"] < arms["short"]["click_rate"]["low"] < 1
    assert arms["none"]["click_rate"] is None
    report = json.loads(shop.run("report", "--json").stdout)
    assert report["experiment"]["arms"] == list(arms.values())
    assert report["placements"][0]["total"]["attached"] == arms["short"]["shoppers"]


def test_rules_set_counts_matches_and_refuses_a_misspelling_and_export_follows_the_live_shop(shop):
    shop.send(item("sauce-0", brand="Acme"), item("sauce-1", in_stock=False), cart("u", "pasta-0", event_id="e"))
    shop.start("worker")
    text = (
        '[[rules]]\nid = "b"\ntype = "block"\nbrands = ["{}"]\n[[rules]]\nid = "p"\ntype = "placement"\non = ["cart"]'
    )
    (file := shop.folder / "rules.toml").write_text(text.format("Amce"))
    assert "nothing matches b" in shop.run("rules", "set", file, ok=False).stderr
    assert not shop.latest(shop.names.rules)
    file.write_text(text.format("Acme"))
    assert shop.run("rules", "set", file).stdout == "b: matches 1 of 48 items\nchanged 2 rules\n"
    shop.list_for("u", "e")
    shop.run("export", "--per", "user", "--out", out := shop.folder / "lists.jsonl")
    found = json.loads(out.read_text())
    assert (found["user_id"], found["anchors"], len(found["items"])) == ("u", ["pasta-0"], 10)
    assert shown(found)[0] in ("sauce-2", "sauce-3")
    assert not {"sauce-0", "sauce-1"} & set(shown(found))


def test_a_streamed_placement_has_its_own_topic_which_stock_dates_and_erasures_reach(shop):
    def thanks(user):
        return shop.lists(topic).get(user, {"items": []})

    def set_rule(rule_id, **rule):
        shop.send_raw([(shop.names.rules, rule_id, json.dumps({"id": rule_id, **rule}) if rule else None)])

    topic, worker = shop.names.placement("thanks"), shop.start("worker")
    set_rule("thanks", type="placement", count=3, on=["purchase"])
    for user in ("u", "v"):
        shop.send(purchase(user, "o", ["pasta-0"], event_id="bought"), view(user, "gin-0", 1, event_id="viewed"))
    assert "placement" not in shop.list_for("u", "viewed")
    found = shop.until(lambda: thanks("u")["items"] and thanks("u"))
    assert (found["trigger"], found["placement"], len(found["items"])) == ("bought", "thanks", 3)

    shop.send(item(sold_out := shown(found)[0], in_stock=False))
    shop.until(lambda: sold_out not in shown(thanks("u")))
    set_rule("soon", type="block", items=[blocked := shown(thanks("u"))[0]], starts=time.time() + 1.5)
    shop.until(lambda: blocked not in shown(thanks("u")))
    assert (thanks("u")["trigger"], len(thanks("u")["items"])) == ("bought", 3)

    shop.send(other("erase", "u", 2))
    shop.until(lambda: shop.lists(topic).keys() == {"v"})
    shop.stop(worker)
    set_rule("thanks")
    shop.start("worker")
    shop.send(other("erase", "v", 2))
    shop.until(lambda: not shop.lists(topic))
