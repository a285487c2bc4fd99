"""A table as people really save it gives the same events, or a message that names the cause."""

import random
import re

import pytest

from sidecart.models.shop import Order
from sidecart.streams.errors import SidecartError
from sidecart.streams.events.facts import Event
from sidecart.streams.events.files import read_lines
from sidecart.streams.events.settings import InputSettings
from sidecart.streams.events.tables import delimited
from tests.events.samples import clean, parsed, read

WHEN = 1_769_891_400_000  # 2026-01-31T20:30:00Z
ROWS = [
    ["order_id", "customer_id", "sku", "quantity", "unit_price", "order_date"],
    ["1", "0042", "007", "1200", "1.25", "2026-01-31 20:30:00"],
    ["1", "0042", "café", "1", "1234.5", "2026-01-31 20:30:00"],
]
EVENTS = [Event("0042", Order(WHEN, "1", ("007", "café"), (1200.0, 1.0), (1.25, 1234.5)))]


def table(separator=",", cell="{}", end="\n"):
    return "".join(separator.join(map(cell.format, row)) + end for row in ROWS)


CLEAN = table()
SAME = {
    "semicolons": table(";"),
    "pipes": table("|"),
    "windows": "\ufeff" + table(end="\r\n"),
    "old mac": table(end="\r"),
    "all quoted": table(cell='"{}"'),
    "spaces": table(", ", '"{}"'),
    "trailing separator": table(end=",\n"),
    "trailing separator in rows only": table(end=",\n").replace(",\n", "\n", 1),
    "no last line end": CLEAN.rstrip(),
    "title": "Orders, January\n\n# Exported today\n" + CLEAN,
    "excel's separator line": "sep=;\n" + table(";"),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,,,\n"),
    "header in words": CLEAN.replace("order_id,customer_id", "ORDER ID , Customer-Id"),
    "zeros kept for excel": CLEAN.replace("007", '="007"'),
    "decimal comma": table(";").replace("1.25", "1,25").replace("1234.5", "1.234,50 €").replace("1200", "1.200"),
    "thousands": table("\t").replace("1234.5", "$1,234.50").replace("1200", "1,200"),
    "thousands spaces": table(";").replace("1.25", "1,25").replace("1234.5", "1\xa0234,5"),
    "day number and time apart": CLEAN.replace("order_date", "Date,Time").replace("2026-01-31 ", "46053,"),
    "a zero byte in a cell": table(end=",\0\n").replace(",\0", ",note", 1),
    "date and time apart": CLEAN.replace("order_date", "Date,Time").replace("-31 ", "-31,"),
}


@pytest.mark.parametrize("name", SAME)
def test_layouts(saved, name):
    assert clean(saved(SAME[name])) == EVENTS


def dated(*times):
    return "user_id;item_id;type;time\n" + "".join(f"u;x;view;{time}\n" for time in times)


def times_in(path, **settings):
    return [event.fact.ts for event in clean(path, **settings)]


SPELLINGS = [
    *("2026-01-31T20:30:00Z", "2026-01-31 20:30", "2026-01-31 20:30:00.000000 UTC", "2026/1/31 20:30:00"),
    *("2026-02-01T02:00:00+05:30", "2026-01-31 15:30:00 -0500", "2026-01-31 21:30:00+01", "2026-01-31t20:30:00z"),
    *("31/01/2026 20:30", "1/31/2026 8:30 PM", "1/31/26 20:30", "31-01-2026 20:30:00", "31.1.2026, 20:30"),
    *("31 Jan 2026 20:30", "31-JAN-26 08:30:00 pm", "January 31, 2026 8:30pm", "20260131203000", "20260131T203000Z"),
    *(WHEN // 1000, WHEN, WHEN * 1000, f"{WHEN // 1000}.0", "46053.8541666667"),
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_time_spellings(saved, spelling):
    assert times_in(saved(dated(spelling))) == [WHEN]


def test_spellings_may_be_mixed_and_a_zone_applies_only_where_none_is_named(saved):
    path = saved(dated("2026-01-31 21:30", "2026-01-31T20:30:00Z", "31.01.2026 21:30:00.25", WHEN, "2026-02-01"))
    assert times_in(path, timezone="Europe/Berlin") == [WHEN, WHEN, WHEN + 250, WHEN, WHEN + 9_000_000]
    assert times_in(saved(dated("20h30, 2026 31 01")), time_format="%Hh%M, %Y %d %m") == [WHEN]


def test_day_or_month_first_is_taken_from_anywhere_in_the_file_and_never_guessed(saved, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 1)
    february = WHEN + 86_400_000
    assert times_in(saved(dated("01/02/2026 20:30", "01/02/2026 20:30", "31/01/2026 20:30")))[0] == february
    unclear = saved(dated("02/01/2026 20:30"))
    assert times_in(unclear, time_format="month-first") == [february]
    with pytest.raises(SidecartError, match=r"'02/01/2026 20:30' could have .* --time-format"):
        read(unclear)


def test_dates_both_ways_stop_the_file(saved):
    with pytest.raises(SidecartError, match="'31/01/2026' has the day first and '01/31/2026' the month"):
        read(saved(dated("31/01/2026", "01/31/2026")))


def test_a_comma_that_could_be_either_is_not_guessed(saved):
    path = saved("sku;price\na;1,234\nb;5\n")
    assert read(path)[1] == ["line 2: `price` '1,234' could have a decimal comma or a thousands comma: give --decimal"]
    assert [clean(path, decimal=mark)[0].price for mark in ".,"] == [1234, 1.234]


@pytest.mark.parametrize("negative", ["-1", "\N{MINUS SIGN}1", "(1)", "1-"])
def test_negative_spellings(saved, negative):
    (event,) = clean(saved(f"user,sku,qty,ts\nu,x,{negative},1\n"))
    assert type(event.fact).__name__ == "RefundFact"


def test_other_encodings_are_named_not_guessed(saved):
    assert read(saved(CLEAN.encode("cp1252")))[1] == [
        "line 3: `sku` 'caf\ufffd' is not utf-8 text: give --encoding, such as cp1252"
    ]
    with pytest.raises(SidecartError, match=r"`category` .* --encoding"):
        read(saved("sku,category\n1,Café\n".encode("cp1252")))
    with pytest.raises(SidecartError, match="--encoding"):
        read(saved(CLEAN.encode("utf-16")))
    for encoding in ("cp1252", "utf-16"):
        assert clean(saved(CLEAN.encode(encoding)), encoding=encoding) == EVENTS


def test_each_bad_row_is_reported_by_its_line_and_the_rest_is_read(saved):
    rows = {
        'u,a,1,1,"two\nlines"': None,
        "u,b,some,2,": "`qty` 'some' is not a number",
        'u,c,1,3,"never closed': "a quoted cell is not closed",
        'u,d,1,4,7" single': None,
        "u,e,1": "3 cells where the table has 5 columns",
        "u,f,1,5,one,more": "6 cells",
        "u,1.23457E+12,1,6,": "lost digits",
        f"u,{'g' * 129},1,7,": "longer than 128 bytes",
        ",h,1,8,": "`user` names no shopper",
        "u,i,1,yesterday,": "`ts` 'yesterday' is not a time",
        "u,j,1,2099-01-01,": "future",
        "u,k,inf,9,": "`qty` 'inf' is not from",
        "u,l,1,10,": None,
    }
    events, problems = read(saved("Title\nuser,sku,qty,ts,note\n" + "\n".join(rows)))
    assert [event.fact.items for event in events] == [("a",), ("d",), ("l",)]
    expected = [(line, reason) for line, reason in enumerate(rows.values(), 4) if reason]
    for (line, reason), problem in zip(expected, problems, strict=True):
        assert re.match(f"line {line}: .*{re.escape(reason)}", problem)


@pytest.mark.parametrize(
    "sample",
    [
        CLEAN,
        "type,user_id,session,item_id,ts,dwell,value,event_id\nview,u,s,x,1,2,,e\nrating,u,s,x,2,,3,f\nbuy,,s,y,3,,,\n",
        "id,title,category,price,stock,parent,size\n1,Penne,Food > Pasta,1.5,yes,p,3\n2,,,2,0,p,\n",
    ],
    ids=["orders", "log", "catalogue"],
)
def test_a_damaged_table_gives_events_that_a_worker_reads_back_or_a_message(saved, sample):
    chance, read_back, refusals = random.Random(sample), 0, []
    odd = ["", '"', ",", "\n", "\0", "-", "nan", "1e400", "9" * 25, "1,2", "31/31/31", "\ufeff", "é" * 70, "0", "٣"]
    for _ in range(60):
        cells = re.split("([,\n])", sample)
        for _ in range(2):
            cells[chance.randrange(len(cells) // 4, len(cells))] = chance.choice(odd)
        try:
            lines = list(read_lines([saved("".join(cells))], InputSettings().describing(), lambda problem: None))
        except SidecartError as error:
            refusals.append(str(error))
            continue
        for raw, entry in lines:
            assert parsed(raw, arrived=WHEN) == [entry]
            read_back += 1
    assert read_back > 30
    assert [refusal for refusal in refusals if not re.search(r"line \d|--", refusal)] == []
