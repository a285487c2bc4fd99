"""What the worker is measured against: python -m bench.streaming.baselines textbook|naive|echo

textbook  a Faust agent as its manual teaches, tuned: a RocksDB table write and one output for each event; no model
naive     the same, with a torch Transformer and a faiss search for each event
echo      aiokafka alone: each record is consumed and produced again
"""

import asyncio
import json
import sys
import zlib
from collections.abc import Callable

import uvloop

from sidecart.streams.kafka.topics import Names
from sidecart.streams.settings import load_settings

HISTORY, WIDTH, CATALOGUE = 50, 64, 40_000
settings = load_settings()
names = Names.of(settings)


def no_model(history: list[str]) -> list[str]:
    return history[-10:]


def naive_model() -> Callable[[list[str]], list[str]]:
    """Untrained, which costs the same as trained."""
    import faiss
    import torch

    torch.set_num_threads(1)
    items = torch.nn.Embedding(CATALOGUE, WIDTH)
    encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, batch_first=True), 2)
    encoder.eval()
    index = faiss.IndexFlatIP(WIDTH)
    index.add(items.weight.detach().numpy())

    @torch.inference_mode()
    def recommend(history: list[str]) -> list[str]:
        rows = torch.tensor([[zlib.crc32(item.encode()) % CATALOGUE for item in history]])
        return [str(row) for row in index.search(encoder(items(rows))[:, -1].numpy(), 10)[1][0]]

    return recommend


def textbook(recommend: Callable[[list[str]], list[str]]) -> None:
    import faust

    asyncio.set_event_loop(uvloop.new_event_loop())
    app = faust.App(
        names.group,
        broker=f"kafka://{settings.broker}",
        store="rocksdb://",
        datadir=settings.state,
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        stream_recovery_delay=0,
        cython_optimizations=True,
        broker_check_crcs=False,
        broker_max_poll_records=2000,
        stream_buffer_maxsize=100_000,
        producer_linger=0.01,
        producer_max_batch_size=256 << 10,
    )
    shoppers = app.Table("shoppers", default=list, partitions=settings.partitions)
    output = app.topic(names.output)

    @app.agent(app.topic(names.clicks, names.purchases, key_type=str, key_serializer="raw"))
    async def answer(events: faust.StreamT) -> None:
        async for event in events:
            user = event["user_id"]
            items = [line["item_id"] for line in event["items"]] if "items" in event else [event["item_id"]]
            shoppers[user] = history = (shoppers[user] + items)[-HISTORY:]
            picks = [{"item_id": item, "score": 0.1, "reason": "popular"} for item in recommend(history)]
            await output.send(key=user, value={"user_id": user, "trigger": event.get("event_id"), "items": picks})

    app.finalize()
    faust.Worker(app, loglevel="error", redirect_stdouts=False).execute_from_commandline()


async def echo() -> None:
    from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

    consumer = AIOKafkaConsumer(
        names.clicks,
        names.purchases,
        bootstrap_servers=settings.broker,
        group_id=names.group,
        auto_offset_reset="earliest",
    )
    async with consumer, AIOKafkaProducer(bootstrap_servers=settings.broker, enable_idempotence=True) as producer:
        while True:
            for records in (await consumer.getmany(timeout_ms=100)).values():
                for record in records:
                    reply = json.dumps({"trigger": json.loads(record.value).get("event_id")}).encode()
                    await producer.send(names.output, reply, record.key)


if sys.argv[1] == "echo":
    uvloop.run(echo())
else:
    textbook(naive_model() if sys.argv[1] == "naive" else no_model)
