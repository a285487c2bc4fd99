"""`sidecart export`, from a model store and files."""

import csv
import json

import polars as pl
import pytest
from typer.testing import CliRunner

import sidecart
from sidecart.models.shop import Pick
from sidecart.streams.cli import app
from sidecart.streams.engine.recommendation import Recommendation
from sidecart.streams.offline import list_files
from sidecart.streams.offline.list_files import ListFile
from tests.support import events


@pytest.fixture
def export(trained, tmp_path):
    def export(name, *flags):
        out = tmp_path / name
        result = CliRunner().invoke(app, ["export", *map(str, ("--model", trained, "--out", out, *flags))])
        if result.exception:
            raise result.exception
        assert "100%" in result.stderr
        return out

    return export


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_every_item_gets_the_list_of_its_page_from_the_model_alone_in_each_format(export, trained, monkeypatch):
    monkeypatch.setattr(list_files, "LISTS_AT_ONCE", 20)
    model = sidecart.load(trained)
    expected = {i: [pick.item_id for pick in model.recommend(item_id=i, count=3)] for i in events.ITEMS}
    csv_file, parquet, lines = (export(f"a.{end}", "--per=item", "--count=3") for end in ("csv", "parquet", "jsonl"))
    assert {found["anchors"][0]: [line["item_id"] for line in found["items"]] for found in lines_of(lines)} == expected
    for frame in (pl.read_csv(csv_file), pl.read_parquet(parquet)):
        assert dict(frame.group_by("anchor_id").agg(pl.col("item_id").sort_by("rank")).rows()) == expected


def test_an_item_that_the_model_knows_as_sold_out_gets_a_list_and_is_in_none(export, trained, tmp_path):
    stock = events.write(tmp_path / "stock.jsonl", [events.item("pasta-0", in_stock=False)])
    sidecart.load(trained).update(catalogue=stock).save(tmp_path / "model")
    lists = lines_of(export("a.jsonl", "--per=item", "--intent=similar", "--model", tmp_path / "model"))
    listed = {found["anchors"][0]: [line["item_id"] for line in found["items"]] for found in lists}
    assert sorted(listed) == sorted(events.ITEMS)
    assert listed["pasta-0"][0].startswith("pasta")
    assert not any("pasta-0" in items for items in listed.values())


def test_every_shopper_gets_a_placements_list_under_todays_stock_and_rules_without_private_attributes(export, tmp_path):
    changes = [
        events.item("sauce-0", in_stock=False),
        events.item("gift", title="A gift", price=2, attributes={"margin": 0.5}),
        events.other("erase", "regular0"),
        events.other("merge", "regular1", into="regular2"),
    ]
    history = events.write(tmp_path / "history.jsonl", events.history() + changes)
    own = [
        {"id": "now", "type": "pin", "items": ["gift"], "starts": "2026-06-01"},
        {"id": "over", "type": "pin", "items": ["gin-0"], "ends": "2026-06-01"},
    ]
    rule = {"id": "mail", "type": "placement", "intent": "for_you", "count": 4, "rules": own}
    (rules := tmp_path / "rules.json").write_text(json.dumps({"rules": [rule]}))
    flags = "--per=user", "--history", history, "--rules", rules, "--placement=mail"
    lists = lines_of(export("mail.jsonl", *flags, "--details"))
    assert sorted(found["user_id"] for found in lists) == sorted(f"regular{n}" for n in range(2, 60))
    for found in lists:
        first, *rest = found["items"]
        assert (found["intent"], found["anchors"], first["title"], first["attributes"]) == ("for_you", [], "A gift", {})
        assert all(line["item_id"] != "sauce-0" and line["reason"] != "pinned" for line in rest)
    frame = pl.read_parquet(export("mail.parquet", *flags, "--details", "--count=1"))
    assert (frame.height, frame.select("title", "price").unique().rows()) == (58, [("A gift", 2)])


def test_no_cell_of_a_csv_is_a_formula_and_other_formats_keep_the_text(tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", 'a,"b"\n', "007"]
    lists = [Recommendation(text, "r", None, 0, "v1", (), [Pick(text, 0.5, "popular", text)]) for text in texts]
    for name in ("a.csv", "a.parquet"):
        ListFile(tmp_path / name, "user", None, ()).write(lists)
    with (tmp_path / "a.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    for column in ("user_id", "item_id", "because"):
        assert [row[column] for row in rows] == ["'" + text for text in texts[:-2]] + texts[-2:]
        assert pl.read_parquet(tmp_path / "a.parquet")[column].to_list() == texts


def test_a_failed_export_leaves_the_earlier_file_and_a_bad_one_is_refused_by_name(export, tmp_path):
    def failing():
        yield Recommendation("u", "r", None, 0, "v1", (), [])
        raise OSError

    (out := tmp_path / "a.jsonl").write_text("earlier")
    with pytest.raises(OSError):  # noqa: PT011
        ListFile(out, "user", None, ()).write(failing())
    assert (list(tmp_path.iterdir()), out.read_text()) == ([out], "earlier")
    for arguments, named in [
        (["a.xlsx"], "ends in .csv"),
        (["a.jsonl", "--history", out], "would overwrite"),
        (["b.csv", "--placement=nowhere"], "nowhere"),
        (["b.csv", "--model", tmp_path / "none"], "no model"),
    ]:
        with pytest.raises(sidecart.SidecartError, match=named):
            export(*arguments, "--per=item")
