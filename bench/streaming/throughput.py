"""Lists a second from a backlog, CPU for each event, and recovery."""

import json
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain

import psutil

from bench.streaming.rig import Rig, cpu_seconds, report, running, send, watch
from bench.streaming.traffic import Traffic, interleave
from sidecart.streams.demo import journey
from sidecart.streams.demo.journey import Json
from tests.support.shop import Shop

EVENTS = {"worker": 250_000, "textbook": 40_000, "naive": 5_000}
RULES = [{"id": "block", "type": "block", "categories": ["SPIRITS"]}, {"id": "cap", "type": "cap", "most": 3}]
RECOVERED_SHOPPERS = {"worker": 400_000, "textbook": 50_000}


def drain(shop: Shop, events: int, *processes: psutil.Process, untimed: int = 0) -> tuple[float, float]:
    """Outputs a second and CPU microseconds for each, until nine tenths of a backlog are done.

    The clock starts after a tenth, or after the `untimed` first events if those are more.
    """
    before, start = None, None
    for now, outputs in watch(shop, shop.names.output):
        assert all(process.status() != psutil.STATUS_ZOMBIE for process in processes)
        before = outputs if before is None else before
        done = outputs - before
        if start is None and done >= max(0.1 * events, untimed):
            start = now, done, cpu_seconds(*processes)
        elif start and done >= 0.9 * events:
            return (done - start[1]) / (now - start[0]), (cpu_seconds(*processes) - start[2]) / (done - start[1]) * 1e6
    raise AssertionError


def one_core(rig: Rig) -> None:
    for name, stream in (("baskets", rig.baskets), ("clicks", rig.clicks)):
        traffic = interleave(stream())
        ours, cpu = worker_on_one_core(rig, traffic)
        report(f"throughput {name} worker", per_second=round(ours), cpu_us=cpu, shoppers=len(traffic.households))
        ratios = {}
        for program in ("textbook", "naive"):
            rate, cpu = baseline_on_one_core(rig, traffic, program)
            report(f"throughput {name} {program}", per_second=round(rate), cpu_us=cpu)
            ratios[f"over_{program}"] = ours / rate
        report(f"throughput {name}", **ratios)


def unbroken_visits(rig: Rig) -> None:
    """One shopper's events follow each other, as in a replay of a quiet shop. Their state stays in the CPU's cache."""
    rates = {}
    for program in ("worker", "textbook"):
        with rig.shop() as shop:
            if program == "worker":
                rig.remember(shop)
            sent = send(shop, rig.baskets(), EVENTS[program])
            with running(shop, program, core=0) as process:
                rates[program] = drain(shop, sent, process)[0]
    report("unbroken visits", **rates, over_textbook=rates["worker"] / rates["textbook"])


def under_rules(rig: Rig) -> None:
    traffic = interleave(rig.baskets())
    (free, free_cpu), (ruled, ruled_cpu) = (worker_on_one_core(rig, traffic, rules) for rules in ([], RULES))
    report("no rules", per_second=round(free), cpu_us=free_cpu)
    report("shop-wide rules", per_second=round(ruled), cpu_us=ruled_cpu, share_of_throughput_lost=1 - ruled / free)


def worker_on_one_core(rig: Rig, traffic: Traffic, rules: Sequence[Json] = ()) -> tuple[float, float]:
    with rig.shop() as shop:
        rig.remember_copies(shop, traffic)
        shop.send_raw((shop.names.rules, rule["id"], json.dumps(rule)) for rule in rules)
        sent = send(shop, chain(traffic.opening, traffic.steady))
        with running(shop, "worker", core=0) as worker:
            return drain(shop, sent, worker, untimed=len(traffic.opening))


def baseline_on_one_core(rig: Rig, traffic: Traffic, program: str) -> tuple[float, float]:
    with rig.shop() as shop:
        sent = send(shop, iter(traffic.steady), EVENTS[program])
        with running(shop, program, core=0) as process:
            return drain(shop, sent, process)


def two_workers(rig: Rig) -> None:
    cpu = {}
    for workers in (1, 2):
        with rig.shop() as shop, ExitStack() as stack:
            rig.remember(shop)
            processes = [stack.enter_context(running(shop, "worker", f"worker{n}", n)) for n in range(workers)]
            shop.until(lambda: shop.group().members == workers)  # noqa: B023
            time.sleep(3)
            for process in processes:
                process.suspend()
            sent = send(shop, rig.clicks(), 200_000)
            for process in processes:
                process.resume()
            cpu[workers] = drain(shop, sent, *processes)[1]
    report("two workers", one_cpu_us=cpu[1], two_cpu_us=cpu[2], ratio=cpu[2] / cpu[1])


def recovery(rig: Rig) -> None:
    """The time to a first list with a wiped folder, less that with the folder intact."""
    rates = {}
    for program, shoppers in RECOVERED_SHOPPERS.items():
        with rig.shop() as shop:
            sent = send(shop, _one_order_each(rig), shoppers)
            with running(shop, program) as process:
                drain(shop, sent, process)
                shop.until(lambda: not shop.group().lag[shop.names.purchases], 600)
            records = next(watch(shop, shop.names.changelog))[1]
            intact = _seconds_to_answer(shop, program)
            shutil.rmtree(shop.folder / "worker")
            rates[program] = records / (_seconds_to_answer(shop, program) - intact)
        report(f"recovery {program}", records=records, per_second=round(rates[program]))
    report("recovery", ratio=rates["worker"] / rates["textbook"])


def _one_order_each(rig: Rig) -> Iterator[Json]:
    orders = list(rig.journey.purchases(rig.cut, rig.journey.end))
    return (orders[n % len(orders)] | {"user_id": f"shopper{n}"} for n in range(10**9))


def _seconds_to_answer(shop: Shop, program: str) -> float:
    shop.until(lambda: not shop.group().members)
    shop.send(journey.cart("probe", "probe", round(time.time() * 1000), ""))
    outputs = watch(shop, shop.names.output)
    started, before = next(outputs)
    with running(shop, program):
        return next(now for now, count in outputs if count > before) - started
