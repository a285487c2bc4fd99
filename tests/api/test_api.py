"""The Python API, held to what the commands give."""

import json
import runpy
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import sidecart
from sidecart.streams.cli import app
from tests.support import events

CARTS = [["pasta-0"], ["gin-1", "chips-2"], ["never heard of"], []]
RULES = [
    {"id": "no-salsa", "type": "block", "categories": ["salsa"]},
    {"id": "milk-first", "type": "pin", "items": ["milk-3"], "anchor_categories": ["pasta"]},
    {"id": "two-each", "type": "cap", "most": 2},
    {
        "id": "trial",
        "type": "experiment",
        "arms": [{"name": "short", "share": 3, "count": 4}, {"name": "none", "share": 1, "holdout": True}],
    },
]


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def ids(picks):
    return [pick.item_id for pick in picks]


def lines(user_ids, items, first_order=0):
    """One order of these items for each shopper, after the end of the usual shop's history."""
    when = datetime.fromtimestamp(events.T0 / 1000, UTC)
    rows = [(f"new{n}", user_id, item, when) for n, user_id in enumerate(user_ids, first_order) for item in items]
    return pl.DataFrame(rows, ["order_id", "user_id", "item_id", "ts"], orient="row")


@pytest.mark.parametrize("rules", [[], RULES])
def test_its_lists_are_those_of_a_frozen_simulation(trained, order_lines, products, tmp_path, rules):
    (tmp_path / "rules.json").write_text(json.dumps({"rules": rules}))
    users = [f"regular{n}" for n in range(24)]
    carts = [[events.ITEMS[7 * n % 48], events.ITEMS[11 * n % 47]][: 1 + n % 2] for n in range(24)]
    live = [events.cart(user, cart[0]) for user, cart in zip(users, carts, strict=True) if len(cart) == 2]
    history = events.write(tmp_path / "history.jsonl", events.history() + live)
    asked = [events.cart(user, cart[-1], 1000) for user, cart in zip(users, carts, strict=True)]
    asked.append(events.view("regular30", "coffee-1", 1000))
    flags = ["--model", trained, "--history", history, "--rules", tmp_path / "rules.json", "--frozen"]
    command("simulate", events.write(tmp_path / "live.jsonl", asked), *flags, "--out", tmp_path / "out.jsonl")
    expected = [json.loads(line)["items"] for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    earlier = [order_lines, events.write(tmp_path / "carts.jsonl", live)]
    model, ts = sidecart.load(trained, earlier, products, rules=tmp_path / "rules.json"), events.T0 + 1000
    lists = [
        *model.recommend_many(carts, users, ts=ts),
        model.recommend(item_id="coffee-1", user_id="regular30", ts=ts),
    ]
    assert msgspec.to_builtins(lists) == expected
    assert {len(picks) for picks in lists} == ({0, 4} if rules else {10})
    assert model.recommend(carts[1], users[1], ts=ts) == lists[1]


def test_fitting_frames_gives_the_model_that_train_gives_and_saves_it_without_shoppers(
    model, order_lines, products, tmp_path
):
    fitted = sidecart.fit(order_lines.to_pandas(), catalogue=products.to_pandas().set_index("SKU"))
    users = ["regular1", "regular2", None, "regular3"]
    assert fitted.recommend_many(CARTS, users) == model.recommend_many(CARTS, users)
    assert ids(fitted.recommend(cart=["pasta-0"], user_id="regular1", count=1)) == ["sauce-1"]

    assert fitted.save(tmp_path / "model") == "v1"
    assert not any(b"regular" in file.read_bytes() for file in (tmp_path / "model").rglob("*") if file.is_file())
    loaded = sidecart.load(tmp_path / "model")
    assert loaded.recommend_many(CARTS) == fitted.recommend_many(CARTS)
    with pytest.warns(UserWarning, match="not personal"):
        assert loaded.recommend(["pasta-0"], "regular1") == fitted.recommend(["pasta-0"])


def test_with_no_cart_a_shopper_gets_the_list_for_their_latest_event_and_a_stranger_best_sellers(model):
    model.update(lines(["regular1"], ["gin-0"]))
    assert ids(model.recommend(user_id="regular1", count=1)) == ["tonic-1"]
    assert len(model.recommend()) == 10


def test_a_call_sets_its_own_length_and_repeats(model, order_lines):
    bought = set(order_lines.filter(pl.col("Customer ID") == "regular1")["SKU"])
    new = ids(model.recommend(["pasta-0"], "regular1", count=15, repeats="never"))
    assert (len(new), bought & set(new)) == (15, set())


def test_an_update_is_learned_once_and_saved(model, products, tmp_path):
    more = lines([f"later{n}" for n in range(12)], ["coffee-0", "biscuits"])
    model.update(more, catalogue=products.filter(SKU="sauce-0").with_columns(in_stock=False))
    lists = model.recommend_many([["biscuits"], ["pasta-0"]])
    assert ids(lists[0])[0] == "coffee-0"
    assert "sauce-0" not in ids(lists[1])
    model.update(more).save(tmp_path)
    assert sidecart.load(tmp_path).recommend_many([["biscuits"], ["pasta-0"]]) == lists


def test_an_update_that_cannot_be_read_changes_nothing(model):
    before = model.recommend_many(CARTS, ["regular1"] * 4)
    with pytest.raises(sidecart.SidecartError):
        model.update([lines(["regular1"], ["milk-0", "gin-1"]), pl.DataFrame({"colour": ["red"]})])
    assert model.recommend_many(CARTS, ["regular1"] * 4) == before


def test_columns_can_be_named_and_ids_can_mix_numbers_and_text():
    orders = pd.DataFrame(
        [
            (n, n % 20, code, 1_700_000_000 + 3600 * n)
            for n in range(60)
            for code in ([1, "1A"], [2, "2A"], [3, 4])[n % 3]
        ],
        columns=["a", "b", "c", "d"],
    )
    columns = {"order_id": "a", "user_id": "b", "item_id": "c", "ts": "d"}
    catalogue = pd.DataFrame({"sku": [1, "1A", 2, "2A", 3, 4], "in_stock": [True] * 5 + [False]})
    model = sidecart.fit(orders, catalogue, input={"columns": columns}, count=1, learning={"without": ["ranker"]})
    assert [ids(picks) for picks in model.recommend_many([[1], ["2"]], [99, None])] == [["1A"], ["2A"]]
    assert ids(model.recommend([3])) != ["4"]


def test_the_shops_own_vectors_place_new_items_and_its_own_attributes_are_features(order_lines, products):
    direction = dict(zip(events.KINDS, np.eye(len(events.KINDS)), strict=True))
    vectors = {item: direction[item.partition("-")[0]] for item in [*events.ITEMS, "gin-delisted"]}
    catalogue = products.select("SKU", Margin=pl.when(pl.col("SKU").str.starts_with("sauce")).then(9).otherwise(1))
    model = sidecart.fit(order_lines, catalogue, item_vectors=vectors, learning={"item_attributes": ["margin"]})
    new = pl.DataFrame({"sku": ["x", "y"], "vector": [direction["gin"].tolist(), direction["chips"].tolist()]})
    model.update(catalogue=new.select("sku", title=pl.lit("new")), item_vectors=new)
    like_gin, like_chips = (ids(picks) for picks in model.recommend_many([["x"], ["y"]], count=4))
    assert any(item.startswith("tonic") for item in like_gin)
    assert any(item.startswith("salsa") for item in like_chips)
    assert "does not know" in model.explain("gin-delisted", ["tonic-0"]).kept_out
    before = model.recommend(["pasta-0"])
    model.update(catalogue=catalogue.filter(SKU="sauce-0"))
    assert model.recommend(["pasta-0"]) == before
    model.update(catalogue=catalogue.filter(SKU="sauce-0").with_columns(Margin=1))
    assert model.recommend(["pasta-0"]) != before


def test_evaluating_a_log_gives_what_the_command_gives(tmp_path):
    log = events.write(tmp_path / "log.jsonl", events.history(150))
    result = sidecart.evaluate(log, frozen=True, test_share=0.3)
    assert msgspec.to_builtins(result) == json.loads(
        command("evaluate", log, "--frozen", "--test-share", 0.3, "--json")
    )
    assert "bought together" in str(result)


def test_a_model_is_scored_on_later_events_without_learning_them(model, order_lines):
    later = order_lines.tail(120).with_columns(
        pl.col("Order Date") + pl.duration(days=30), ("later-" + pl.col("Order ID")).alias("Order ID")
    )
    before = model.recommend_many(CARTS, ["regular1"] * 4)
    result = model.evaluate(later)
    assert (result.trained_on, result.tested_on) == (600, later["Order ID"].n_unique())
    scores = result.slices["complements"].methods
    assert scores["sidecart"].ndcg.mean > 0.8 > 0.3 > scores["best sellers"].ndcg.mean
    assert model.recommend_many(CARTS, ["regular1"] * 4) == before
    with pytest.raises(sidecart.SidecartError, match="no event is later"):
        model.evaluate(order_lines)


def test_bad_arguments_name_their_cause(model, order_lines, tmp_path):
    for call, cause in [
        (lambda: model.recommend("pasta-0"), "a cart must be a list"),
        (lambda: model.recommend([["pasta-0"]]), "an id is text or a whole number"),
        (lambda: model.recommend(["pasta-0"], user_id=1.5), "user_id has 1.5"),
        (lambda: model.recommend(["pasta-0"], item_id="gin-0"), "not both"),
        (lambda: model.recommend(["pasta-0"], count=0), "count must be"),
        (lambda: model.recommend(["pasta-0"], repeats="always"), "repeats must be"),
        (lambda: model.recommend(["pasta-0"], ts="yesterday"), "ts must be"),
        (lambda: model.recommend_many(["pasta-0", "gin-0"]), "a cart must be a list"),
        (lambda: model.recommend_many(order_lines), "carts must be a list"),
        (lambda: model.recommend_many(CARTS, ["u"]), "4 carts but 1 user_ids"),
        (lambda: sidecart.fit([["pasta", "sauce"]]), "must be a polars or pandas frame"),
        (lambda: sidecart.fit(tmp_path / "orders.csv"), "no such file"),
        (lambda: sidecart.fit(order_lines.clear()), "nothing to learn"),
        (lambda: sidecart.fit(order_lines, cuont=3), "unknown field `cuont`"),
        (lambda: sidecart.fit(order_lines, item_vectors={"a": [1, 2], "b": [1]}), "the same number of finite"),
        (lambda: sidecart.fit(order_lines, item_vectors={"a": [1, float("nan")]}), "the same number of finite"),
        (lambda: sidecart.fit(order_lines, item_vectors={"nothing": [1, 2]}), "no item vector has the id"),
        (lambda: sidecart.load(tmp_path), "there is no model in"),
        (lambda: sidecart.evaluate(order_lines, test_share=15), "test_share must be"),
    ]:
        with pytest.raises(sidecart.SidecartError, match=cause):
            call()


def test_importing_loads_no_library_and_serving_loads_neither_torch_nor_kafka(trained):
    code = (
        "import sys, sidecart; print('numpy' in sys.modules)\n"
        f"print(len(sidecart.load({str(trained)!r}).recommend(['pasta-0'])))\n"
        "print({'torch', 'faust', 'aiokafka'} & sys.modules.keys())"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["False", "10", "set()"]


def test_the_example_goes_from_a_csv_to_lists(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "quickstart.py"))
    for_pasta, for_gin = capsys.readouterr().out.splitlines()
    assert "tomato-sauce" in for_pasta
    assert "limes" in for_gin
