"""Commands that need no broker, and settings."""

import json

import pytest

from sidecart.streams.errors import SidecartError
from sidecart.streams.settings import load_settings
from tests.support import events
from tests.support.events import cart, purchase, view
from tests.support.shop import sidecart


def simulate(tmp_path, trained, live, *flags):
    history, out = events.write(tmp_path / "history.jsonl", events.history()), tmp_path / "out.jsonl"
    file = events.write(tmp_path / "live.jsonl", live)
    done = sidecart("simulate", file, "--history", history, "--model", trained, "--out", out, *flags)
    return [json.loads(line) for line in out.read_text().splitlines()], done.stderr


def test_simulate_answers_each_event_learns_as_it_goes_and_leaves_the_model_alone(tmp_path, trained):
    before = {path: path.stat().st_mtime_ns for path in trained.rglob("*")}
    orders = [purchase(f"s{n}", "o", ["gin-0", "limes"], n + 1) for n in range(6)]
    lists, said = simulate(tmp_path, trained, [view("a", "gin-0"), {"type": "view"}, *orders, cart("b", "gin-0", 9)])
    assert len(lists) == 8
    assert "line 2" in said
    assert ["limes" in json.dumps(lists[n]["items"]) for n in (0, -1)] == [False, True]
    assert {path: path.stat().st_mtime_ns for path in trained.rglob("*")} == before


def test_frozen_with_repeats_never_shows_nothing_that_the_shopper_has_bought(tmp_path, trained):
    (found,), _ = simulate(tmp_path, trained, [cart("regular0", "pasta-0")], "--frozen", "--repeats", "never")
    assert (found["model"], len(found["items"])) == ("v1", 10)
    assert "sauce-0" not in [line["item_id"] for line in found["items"]]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["simulate", "missing.jsonl", "--out", "x"], "missing.jsonl"),
        (["models", "list", "--model", "nowhere"], "no model store"),
        (["tail", "--config", "missing.toml"], "missing.toml"),
        (["replay", "--from", "yesterday"], "--from"),
    ],
)
def test_a_failure_is_one_line_that_names_the_cause(arguments, cause):
    (line,) = sidecart(*arguments, ok=False).stderr.splitlines()
    assert cause in line


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    (file := tmp_path / "sidecart.toml").write_text('broker = "file:1"\ncount = 3\nmodel = "file"')
    monkeypatch.setenv("SIDECART_COUNT", "4")
    monkeypatch.setenv("SIDECART_MODEL", "variable")
    settings = load_settings(file, model="flag", count=None)
    assert (settings.broker, settings.count, settings.model) == ("file:1", 4, "flag")
    file.write_text('brokr = "typo"')
    with pytest.raises(SidecartError, match="brokr"):
        load_settings(file)
