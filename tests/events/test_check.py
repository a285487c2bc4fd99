"""`check` and `convert`. Every piece of advice is tested by following it."""

import json
import shlex
from importlib.metadata import version

import pytest

from sidecart.streams.errors import SidecartError
from sidecart.streams.events.tables import reader
from tests.events.samples import OWN, T, clean, exported, parsed, read, sidecart

ORDERS = "order_id,user_id,sku,ts\n"


def findings(*arguments):
    return json.loads(sidecart("check", *arguments, "--json").stdout)


def said(result, label):
    """The texts of the report's lines with this label."""
    pairs = (line.strip().partition(":") for line in result.stdout.splitlines())
    return [text.strip() for name, _, text in pairs if name == label]


def follow_advice(*arguments):
    """The findings of the command that `check` says to try, which must work."""
    (command,) = said(sidecart("check", *arguments), "try")
    result = sidecart(*shlex.split(command)[1:], "--json")
    assert result.exit_code == 0, result.exception
    return json.loads(result.stdout)


def test_check_counts_what_is_understood_rejected_unknown_and_repeated(saved):
    orders = saved("Beleg,user_id,sku,qty,ts\n1,u,a,1,1\n1,u,b,1,1\n2,v,b,x,2\n3,v,c,y,3\n4,v,b,1,4\n5,v,b,0,5\n")
    again = {"type": "purchase", "user_id": "u", "order_id": 1, "ts": 9, "items": [{"item_id": "a"}]}
    events = saved([again, OWN["cart"], OWN["view"], {"type": "page"}, {"type": "item", "item_id": "a"}], "a.jsonl")
    found = findings(orders, events, "--column", "order_id=Beleg")
    table, log = found["files"]
    assert "order_id=Beleg" in table["understood"]["columns"]
    assert (table["events"], table["skipped"]) == ({"purchase": 2}, {"with a quantity of 0": 1})
    assert table["faults"] == [{"reason": "`qty` 'x' is not a number", "lines": [4, 5], "count": 2}]
    assert sum(log["skipped"].values()) == 1
    expected = {"shoppers": 3, "unknown_examples": ["b", "pasta"], "duplicates": 2, "multi_item_orders": 1}
    assert {name: found[name] for name in expected} == expected

    words = sidecart("check", orders, events, "--column", "order_id=Beleg")
    assert words.exit_code == 0
    assert "2 (line 4, line 5): `qty` 'x' is not a number" in words.stdout
    assert words.stdout.startswith("verdict:        not enough multi-item orders")
    assert "rejected lines: 2" in str(sidecart("check", orders, "--strict").exception)


def test_the_verdict_is_first_and_a_missing_file_does_not_stop_the_others(saved, tmp_path):
    orders = saved(ORDERS + "".join(f"{n},u{n},{item},1\n" for n in range(1000) for item in (f"a{n % 9}", n % 7)))
    assert sidecart("check", orders).stdout.splitlines()[0] == "verdict:        enough multi-item orders to learn from"
    result = sidecart("check", tmp_path / "absent.csv", orders)
    assert (said(result, "verdict"), said(result, "read")) == (["1 of 2 files can't be read"], ["1,000 purchase"])
    assert "absent.csv: No such file" in str(result.exception)


def test_files_of_one_layout_are_summed_up_in_one_block(saved):
    days = [saved(f"{ORDERS}{n},u{n},a,1\n{n},u{n},,1\n", f"day-{n:02}.csv") for n in range(12)]
    result = sidecart("check", *days, saved("sku,title\na,A\n"))
    assert f"12 files, from {days[0]} to {days[-1]}" in result.stdout
    assert said(result, "read") == ["12 purchase", "1 item"]
    assert said(result, "rejected")[0] == f"12 ({days[0]} line 3, {days[1]} line 3, ...): `sku` is empty"
    assert len(result.stdout.splitlines()) < 25


def test_the_share_of_items_with_each_field(saved):
    table = "sku,title,category,parent,price,stock\na,A,Jam,p,0,1\nb,B,Jam,,2,0\nc,C,,,,0\nd,,,,,0\na,A,Jam,p,0,1\n"
    result = sidecart("check", saved(table))
    assert said(result, "catalogue") == ["title 75%, category 50%, parent 25%, price 50%, stock 25%, image 0%, link 0%"]
    assert said(result, "repeated items")[0].startswith("1 ")
    assert "most of the catalogue is out of stock" in said(result, "verdict")[0]


def test_ids_with_a_suspicious_share_are_named_with_what_comes_of_them(saved):
    def purchase(number, user, days_apart):
        lines = [{"item_id": "bag"}, {"item_id": f"p{number}"}]
        return {
            "type": "purchase",
            "user_id": user,
            "order_id": number,
            "ts": T - number * days_apart * 86_400_000,
            "items": lines,
        }

    users = ["till-1"] * 60 + ["guest"] * 40 + ["regular"] * 30 + [f"u{n}" for n in range(100)]
    log = saved([purchase(n, user, int(user == "regular")) for n, user in enumerate(users)], "orders.jsonl")
    assert [(found["id"], found["treatment"]) for found in findings(log)["suspicious"]] == [
        *(("bag", "none"), ("till-1", "separate guests"), ("guest", "separate guests"), ("regular", "none"))
    ]
    assert "'guest' has 40 events (17%)" in (line := said(sidecart("check", log), "suspicious id")[2])
    assert "learned as separate guests" in line


def test_fees_are_named_and_the_shop_can_overrule_that(saved):
    lines = "1,ann,POST,1,POSTAGE\n1,ann,7,1,Mug\n2,bob,POST,2,POSTAGE\n2,bob,C2,2,Carriage\n"
    table = saved("order_id,user_id,sku,ts,title\n" + lines)
    assert said(sidecart("check", table), "fees")[0].startswith("POST (POSTAGE), C2 (Carriage): never listed")
    config = saved('[learning]\nfees = ["7"]\nnot_fees = ["C2"]\n', "sidecart.toml")
    assert findings(table, "--config", config)["fees"] == {"POST": "POSTAGE", "7": "Mug"}


def test_a_table_is_read_once_and_the_titles_on_its_lines_are_no_catalogue_unless_that_is_asked(saved, monkeypatch):
    reads, read_table = [], reader.read_table
    monkeypatch.setattr(reader, "read_table", lambda *given: reads.append(given) or read_table(*given))
    table = saved("order_id,user_id,sku,ts,title\n1,ann,C2,1,Carriage\n1,ann,7,1,Mug\n")
    found = findings(table)
    assert (found["fees"], found["catalogued"], len(reads)) == ({"C2": "Carriage"}, 0, 1)
    assert findings(table, "--describe-items")["catalogued"] == 2


def test_a_tables_guests_are_named_and_the_advice_for_another_id_separates_them_too(saved):
    users = ["guest"] * 5 + ["999"] * 30 + [f"u{n}" for n in range(50)]
    table = saved(ORDERS + "".join(f"{n},{user},p{n},{n}\n" for n, user in enumerate(users)))
    result = sidecart("check", table)
    assert "'guest' is read as no shopper, in 5 rows" in said(result, "placeholder")[0]
    assert "--guest-id" in said(result, "suspicious id")[0]
    assert findings(table, "--guest-id", "999")["shoppers"] == 81


def test_a_device_and_its_customer_count_as_one_shopper(saved):
    rows = [exported("view_item", [{"item_id": "a"}], user_id=user) for user in (None, "ann")]
    assert findings(saved(rows, "events.jsonl"))["shoppers"] == 1


REFUSED = {
    "four things at once": (
        "Kunde;Artikel;Wann;Was\nk;a;01/02/2026 10:00;buy\nk;b;01/02/2026 10:00;buy\n",
        {"purchase": 1},
    ),
    "no hint in the names": ("A,B,C\nk,a,2026-01-01\nk2,b,2026-01-01\n", {"purchase": 2}),
    "no time": ("order_id,user_id,sku\n1,u,a\n1,u,b\n", {"purchase": 1}),
    "no type": ("user_id,item_id,ts\nu,a,1767225600\n", {"view": 1}),
    "no header, and spaces": ("1 7\n1 8\n2 7\n", {"view": 3}),
    "only ids": ("sku,colour\na,red\nb,red\n", {"item": 2}),
    "utf-16": ((ORDERS + "1,u,a,1\n").encode("utf-16"), {"purchase": 1}),
    "cp1252": ((ORDERS + "1,u,café,1\n").encode("cp1252"), {"purchase": 1}),
    "decimal mark": ('order_id,user_id,sku,ts,price\n1,u,a,1,"1,234"\n', {"purchase": 1}),
    "purchases under another word": (
        "type,order_id,user_id,sku,ts\nKauf,1,u,a,1\nrefund,1,u,a,2\n",
        {"purchase": 1, "refund": 1},
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_comes_with_a_command_that_works(saved, case):
    content, events = REFUSED[case]
    assert sidecart("check", path := saved(content, "my orders.csv")).exit_code == 1
    assert follow_advice(path)["files"][0]["events"] == events


def test_a_refusal_names_everything_that_is_missing(saved):
    error = str(sidecart("check", saved(REFUSED["four things at once"][0])).exception)
    for missing in ("the item's id", "the shopper", "the time", "the event type", "day or the month first"):
        assert missing in error


def test_advice_applies_only_to_the_files_that_need_it_and_keeps_the_flags_given(saved):
    days = [
        saved(f"Beleg,user_id,sku,date\n{n},u,a,0{n}/02/2026\n{n},u,b,0{n}/02/2026\n", f"day{n}.csv") for n in (3, 4)
    ]
    arguments = *days, saved("sku,colour\na,red\nb,red\n", "items.csv"), "--column", "day*.csv:order_id=Beleg"
    assert "--time-format 'day*.csv:day-first'" in said(sidecart("check", *arguments), "try")[0]
    found = follow_advice(*arguments)
    assert (found["orders"], found["catalogued"], found["unknown_items"]) == (2, 2, 0)


def test_two_tables_with_no_time_in_either_are_advised_as_a_pair(saved):
    files = saved("order_id,user_id\n1,ann\n2,ann\n", "orders.csv"), saved("order_id,product_id\n1,a\n1,b\n2,a\n")
    found = follow_advice(*files)
    assert (found["orders"], found["shoppers"]) == (2, 1)


def test_orders_by_sku_and_a_catalogue_by_id_are_told_how_to_match(saved):
    files = saved(ORDERS + "1,u,jug,1\n"), saved("id,sku,title\n7,jug,Jug\n", "items.csv")
    assert "not in the catalogue" in findings(*files)["verdict"]
    assert follow_advice(*files)["unknown_items"] == 0


def test_a_setting_for_one_file_may_be_in_the_settings_file_and_a_pattern_may_have_colons(saved):
    files = [
        saved(ORDERS + f"1,u,a,{time}\n", name)
        for name, time in (("a.csv", "2026 01:00 1 1"), ("b.csv", "2026-01-01 01:00"))
    ]
    config = saved('[input.files."a.csv"]\ntime_format = "%Y %H:%M %d %m"\ntimezone = "Europe/Rome"\n', "shop.toml")
    by_flags = "--time-format", "a.csv:%Y %H:%M %d %m", "--timezone", "a.csv:Europe/Rome"
    for flags in (("--config", config), by_flags):
        assert [json.loads(line)["ts"] for line in sidecart("convert", *files, *flags).stdout.splitlines()] == [
            T,
            T + 3_600_000,
        ]
    assert findings(files[0], "--time-format", "%Y %H:%M %d %m")["orders"] == 1


def test_a_file_whose_purchases_were_all_rejected_fails(saved):
    with pytest.raises(SidecartError, match=r"no purchase that can be read \(line 3: `qty`"):
        read(saved("type,user_id,sku,qty,ts\nview,u,a,,1\npurchase,u,a,some,2\n"))
    log = saved([OWN["view"], OWN["purchase"] | {"items": []}], "events.jsonl")
    assert "no purchase that can be read" in str(sidecart("check", log).exception)
    assert sidecart("check", saved([OWN["view"], OWN["cart"] | {"item_id": ""}], "clicks.jsonl")).exit_code == 0


def test_convert_prints_events_that_read_back_the_same_and_reports_bad_lines_apart(saved):
    files = saved(ORDERS + "1,u,a,1\n2,u,b,never\n"), saved('sku,title,categories\na,A,"X, Y"\n', "items.csv")
    result = sidecart("convert", *files)
    assert [parsed(line.encode())[0] for line in result.stdout.splitlines()] == read(*files)[0]
    assert clean(saved(result.stdout, "events.jsonl")) == read(*files)[0]
    assert (result.exit_code, "line 3" in result.stderr) == (0, True)
    assert sidecart("convert", *files, "--strict").exit_code == 1


def test_version():
    assert sidecart("--version").stdout == f"sidecart {version('sidecart')}\n"
