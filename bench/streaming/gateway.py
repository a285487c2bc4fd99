"""The gateway's endpoints on Complete Journey data, and its memory as shoppers grow."""

import asyncio
import json
import random
import time
from itertools import count

import numpy as np
import psutil

from bench.streaming.rig import Rig, cpu_seconds, report
from tests.support.gateway import Gateway, list_path

SECONDS = 3
SHOPPERS = (100_000, 1_000_000, 5_000_000)
OWN_RULES = [
    {"id": "dear", "type": "block", "price": {"at_least": 20}},
    {"id": "spread", "type": "cap", "most": 2},
]
PLACEMENTS = [
    {"id": "plain", "type": "placement", "count": 4, "min_chance": 0.001},
    {"id": "ruled", "type": "placement", "count": 4, "rules": OWN_RULES},
]


def request(path: str, secret: str, body: object = None) -> bytes:
    text = "" if body is None else json.dumps(body)
    head = f"Host: localhost\r\nAuthorization: Bearer {secret}\r\nContent-Type: application/json"
    return (
        f"{'POST' if text else 'GET'} {path} HTTP/1.1\r\n{head}\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()
    )


async def load(port: int, requests: list[bytes], connections: int) -> list[float]:
    """Each connection asks again as soon as it is answered. It speaks bare HTTP, to leave the cores to the gateway."""
    times, end = [], time.monotonic() + SECONDS

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (started := time.monotonic()) < end:
            writer.write(random.choice(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.partition(b"Content-Length: ")[2].split()[0]))
            assert head.startswith(b"HTTP/1.1 200"), body
            times.append(time.monotonic() - started)
        writer.close()

    await asyncio.gather(*(client() for _ in range(connections)))
    return times


def endpoints(rig: Rig, gateway: Gateway) -> None:
    """No worker runs. The shoppers and carts are those of 2,000 random orders."""
    process, key = psutil.Process(gateway.child.process.pid), gateway.key
    orders = random.sample(list(rig.journey.purchases(0, rig.cut)), 2000)
    carts = [(order["user_id"], [line["item_id"] for line in order["items"][:5]]) for order in orders]
    tokens = {user: gateway.token(user) for user, _ in carts}
    views = [{"type": "view", "user_id": user, "item_id": cart[0]} for user, cart in carts]
    ask = "/v1/recommendations"
    rules = gateway.shop.names.rules
    gateway.shop.send_raw((rules, rule["id"], json.dumps(rule)) for rule in PLACEMENTS)

    def for_carts(**fields: object) -> list[bytes]:
        return [request(ask, tokens[user], {"cart": cart, "ts": rig.cut, **fields}) for user, cart in carts]

    pages = [
        {"requests": [{"item_id": view["item_id"], "placement": "plain"} for view in views[n : n + 12]]}
        for n in range(0, 1200, 12)
    ]
    cases = {
        "latest": [request(list_path(user), tokens[user]) for user, _ in carts],
        "item, stranger": [request(ask, key, {"item_id": cart[0], "ts": rig.cut}) for _, cart in carts],
        "cart, shopper": for_carts(),
        "placement, cart, shopper": for_carts(placement="plain"),
        "placement with rules and details": for_carts(placement="ruled", details=True),
        "batch of 12 items": [request(f"{ask}/batch", key, page) for page in pages],
        "post 1": [request("/v1/events", key, view) for view in views],
        "post 100": [request("/v1/events", key, views[n : n + 100]) for n in range(0, len(views), 100)],
        "console search, no match": [request("/console/search", key, {"words": "no such thing"})],
        "console preview": [request("/console/preview", key, {"cart": cart}) for _, cart in carts],
    }
    for name, requests in cases.items():
        for connections in (1,) if name.startswith("console") else (1, 32):
            before = cpu_seconds(process)
            times = asyncio.run(load(gateway.port, requests, connections))
            p50, p99 = np.percentile(times, (50, 99)) * 1000
            rate, cpu = len(times) / SECONDS, (cpu_seconds(process) - before) / len(times) * 1e6
            report(name, connections=connections, per_second=rate, p50_ms=p50, p99_ms=p99, cpu_us=cpu)


def memory(gateway: Gateway) -> None:
    """Real lists under new user ids, as fast as they can be produced."""
    shop, process, numbers = gateway.shop, psutil.Process(gateway.child.process.pid), count()
    lists, sent = list(shop.latest(shop.names.output).values()), 0
    for size in SHOPPERS:
        before = cpu_seconds(process)
        shop.send_raw((shop.names.output, f"n{next(numbers)}", random.choice(lists)) for _ in range(size - sent))
        shop.until(lambda size=size: all(gateway.call(list_path(f"n{size - n}")).status == 200 for n in range(1, 30)))
        disk = sum(path.stat().st_size for path in (shop.folder / gateway.state).rglob("*.sst"))
        rate, sent = (size - sent) / (cpu_seconds(process) - before), size
        report(
            "memory", shoppers=size, rss_mb=process.memory_info().rss >> 20, disk_mb=disk >> 20, lists_per_cpu_s=rate
        )


def gateway(rig: Rig) -> None:
    with rig.shop() as shop:
        rig.remember(shop)
        running = Gateway(shop, gateway_rate=1e6).wait()
        endpoints(rig, running)
        memory(running)
