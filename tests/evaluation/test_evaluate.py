import json

import pytest
from typer.testing import CliRunner

from sidecart.models.metrics import ndcg
from sidecart.models.shop import DAY_MS, Click, Order, Past, TrainingEvent, Visit
from sidecart.streams.cli import app
from sidecart.streams.errors import SidecartError
from sidecart.streams.evaluation.baskets import Baselines, Complements, OrderMatrix
from sidecart.streams.evaluation.metrics import estimate
from sidecart.streams.evaluation.probes import probes_by_intent, probes_of
from tests.support import events


def order(user, ts, *items, past=()):
    return TrainingEvent(user, Order(ts, str(ts), items, (), ()), Visit(ts, Past(past)))


def test_ndcg_is_measured_against_the_best_possible_list():
    assert ndcg(["a", "b"], {"a", "b", "c"}, 2) == 1
    assert ndcg(["x", "y", "a"], {"a"}, 10) == 0.5
    assert ndcg(["x", "y", "a"], {"a"}, 2) == 0


def test_one_shoppers_many_lists_do_not_narrow_the_interval():
    once, often = estimate([0, 1], ["a", "b"]), estimate([0, 1] * 50, ["a", "b"] * 50)
    assert (once.mean, once.margin) == (often.mean, often.margin) == (0.5, 0.98)
    assert estimate([0, 1], ["a", "a"]).margin is None


def test_real_carts_are_asked_about_what_was_bought_within_a_day():
    carted = TrainingEvent("u", Click(1, "cart", "a"), Visit(1, Past(), cart=("b",)))
    (probe,) = probes_of([carted, order("u", 2, "a", "b", "c"), order("u", 2 * DAY_MS, "d")], 0, 10).probes
    assert (probe.query.anchors, probe.wanted) == (("b", "a"), {"c"})


def test_orders_of_one_line_are_asked_about_the_next():
    first = order("u", 1, "a")
    (probe,) = probes_of([first, order("u", 2, "b", past=(first.event,))], 0, 10).probes
    assert (probe.query.anchors, probe.wanted) == (("a",), {"b"})


def test_each_intent_is_asked_its_own_question():
    first = order("u", 1, "green tea", "milk")
    training_events = [first, order("u", 2, "milk", "black tea", past=(first.event,))]
    by_intent = probes_by_intent(training_events, 1, 10, {"green tea": ("tea",), "black tea": ("tea",)})
    assert {intent: (probe.query.anchors, probe.wanted) for intent, (probe,) in by_intent.items()} == {
        "complements": (("milk",), {"black tea"}),
        "next": (("milk",), {"black tea"}),
        "for_you": ((), {"milk", "black tea"}),
        "similar": (("green tea",), {"black tea"}),
    }


def test_baselines_know_only_the_past_and_a_staple_is_no_complement():
    training_events = [order(f"u{n}", n, f"a{n % 9}", f"b{n % 9}", "staple") for n in range(108)]
    training_events += [order("late", 200, "a0", "b0", "staple", "future")]
    probe = probes_of(training_events, 108, 10).probes[0]
    probe = probe._replace(query=type(probe.query)(("a0",), probe.query.visit), wanted=frozenset({"b0", "staple"}))
    baskets = OrderMatrix([], training_events)
    assert Baselines(baskets, 1).best_sellers(probe, frozenset()) == ["staple"]
    shown = Baselines(baskets, 50).bought_together(probe, frozenset({"staple"}))
    assert (shown[0], {"future", "a0", "staple"} & set(shown)) == ("b0", set())
    assert Complements(baskets).among(probe) == {"b0"}


def test_the_command_scores_a_log_as_json_a_table_and_a_plot(tmp_path):
    command = ["evaluate", str(events.write(tmp_path / "log.jsonl", events.history(400)))]
    study = json.loads(CliRunner().invoke(app, [*command, "--json"], catch_exceptions=False).stdout)
    assert (study["trained_on"], study["slices"]["any item"]["probes"]) == (340, 60)
    scores = {name: method["ndcg"]["mean"] for name, method in study["slices"]["complements"]["methods"].items()}
    assert scores["sidecart"] > 0.8 > 0.3 > scores["best sellers"]
    assert list(study["intents"]) == ["complements", "next", "for_you", "similar"]
    on_carts = study["intents"]["complements"]["methods"]
    assert on_carts["sidecart"]["ndcg"]["mean"] > 2 * on_carts["usual items"]["ndcg"]["mean"]
    assert study["calibration"][-1]["observed"] == pytest.approx(study["calibration"][-1]["chance"], rel=0.3)
    assert [len(example["items"]) for example in study["examples"]] == [10] * 6
    plot = tmp_path / "study.png"
    flags = ["--frozen", "--without", "graph", "--without", "encoder", "--plot", str(plot)]
    printed = CliRunner().invoke(app, [*command, *flags], catch_exceptions=False).stdout
    assert "Probes: given one item of an order, the rest of it." in printed
    assert "bought together" in printed
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("log", "flags", "named"),
    [
        ([events.view("u", "a")], [], "no purchases"),
        ([events.purchase("u", "o", ["a"])], [], "no order of two items"),
        ([], ["--without", "luck"], "luck"),
        ([], ["--plot", "study.docx"], "--plot"),
    ],
)
def test_what_cannot_be_evaluated_is_named(tmp_path, log, flags, named):
    with pytest.raises(SidecartError, match=named):
        CliRunner().invoke(
            app, ["evaluate", str(events.write(tmp_path / "l.jsonl", log)), *flags], catch_exceptions=False
        )
