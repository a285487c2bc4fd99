"""JSON Lines, and the commands around files."""

import gzip
import json
import os
import subprocess
import sys

import pytest

from sidecart.streams.errors import SidecartError
from sidecart.streams.events import limits
from sidecart.streams.events.files import read_events, read_lines
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.settings import load_settings
from tests.events.samples import FOREIGN, OWN, clean, parsed, read

CART = json.dumps(OWN["cart"]).encode()


def test_bad_lines_are_reported_by_number_across_blocks(saved):
    bad = {1: b"[{}]", 700: b"\xff", 701: b'{"type":"cart"}', 1500: b"x" * 3 * limits.RECORD_BYTES, 2999: CART[:-1]}
    bad[2200] = CART[:-1] + b',"x":' + b"[" * 40 + b"]" * 40 + b"}"
    lines = [bad.get(number, b" " if number == 5 else CART) for number in range(1, 3001)]
    events, problems = read(saved(b"\r\n".join(lines), "events.log"))
    assert events == parsed(CART) * (2999 - len(bad))
    assert [problem.split(":")[0] for problem in problems] == [f"line {number}" for number in sorted(bad)]


def test_own_lines_are_published_as_they_are_and_others_in_our_form(saved):
    records = [*OWN.values(), *FOREIGN.values()]
    lines = list(read_lines([saved(records, "events.jsonl")], InputSettings()))
    assert [raw for raw, _ in lines[: len(OWN)]] == [json.dumps(record).encode() for record in OWN.values()]
    assert [entry for _, entry in lines] == [entry for record in records for entry in parsed(record)]
    for raw, entry in lines:
        assert json.loads(raw)["type"] in OWN
        assert parsed(raw) == [entry]


def test_joined_files_with_byte_order_marks(saved):
    assert clean(saved(gzip.compress((b"\xef\xbb\xbf" + CART + b"\n") * 2), "EVENTS.JSONL.GZ")) == parsed(CART) * 2


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", b'{"type":"view","ts":1}\n', "line 1: .*user_id"),
        ("a.jsonl", CART + b"\r" + CART, "CR alone"),
        ("a.json", json.dumps([OWN["cart"]], indent=1), "one JSON document"),
        ("a.jsonl.gz", gzip.compress(CART, mtime=0)[:-9], "ended before"),
        ("a.jsonl.gz", CART, "Not a gzipped file"),
        ("a.csv", gzip.compress(CART, mtime=0), r"\.gz"),
        ("a.xlsx", b"PK\x03\x04", "an archive, or a workbook that is damaged"),
        ("a.xls", b"<html><body><table><tr><td>1<br></td>", "it is HTML"),
        ("a.xml", b"<?xml version='1.0'?><Workbook><Row/></Workbook>", "XML, but not a product feed"),
        ("a.pdf", b"%PDF-1.7", "PDF"),
        ("a.parquet", b"PAR1 and no more", "parquet"),
        ("a.txt", b"Dear shop\n", "starts with 'Dear shop"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(saved, name, content, cause):
    with pytest.raises(SidecartError, match=f"{name}.*{cause}"):
        read(saved(content, name))


def test_a_pipes_events_come_as_they_are_written(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pipe.open("r+b", buffering=0) as writer:
        events = read_events([pipe], InputSettings())
        for _ in range(2):
            writer.write(CART + b"\n")
            assert [next(events)] == parsed(CART)


def test_json_lines_do_not_import_polars(saved):
    program = "import sys; from tests.events.samples import clean; import pathlib; clean(pathlib.Path(sys.argv[1]))"
    path = saved([*OWN.values(), *FOREIGN.values()], "events.jsonl")
    subprocess.run([sys.executable, "-c", f"{program}; assert 'polars' not in sys.modules", path], check=True)


def test_settings_come_from_the_file_and_from_variables(saved, monkeypatch):
    monkeypatch.setenv("SIDECART_INPUT_TYPES", "Kauf=purchase;Liste=skip")
    given = load_settings(saved('[input]\nitem_key = "sku"\n[input.columns]\nts = 3\n', "shop.toml")).input
    assert given == InputSettings("sku", {"ts": "3"}, {"Kauf": "purchase", "Liste": "skip"})


@pytest.mark.parametrize(
    "setting",
    [{"columns": "shopper=A"}, {"types": "a=b"}, {"timezone": "Mars"}, {"encoding": "hex"}, {"time_format": "us"}],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(SidecartError, match=next(iter(setting))):
        load_settings(input=setting)
