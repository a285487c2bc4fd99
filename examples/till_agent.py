"""An agent that turns a shop's own records into Sidecart's events.

The tills write receipts such as {"card": "c7", "number": 1041, "closed": 1767225600000, "scans": ["tea", "tea"]} to the
topic `receipts`. Each becomes exactly one purchase, whenever the worker is killed.

    faust -A till_agent worker
"""

from collections import Counter

from sidecart.streams.app import app

receipts = app.topic("receipts")
purchases = app.topic(app.settings.purchases_topic)


@app.agent(receipts)
async def receipts_to_purchases(stream):
    """Turns till receipts into purchases."""
    async for receipt in stream:
        if not receipt.get("card"):  # Paid without a loyalty card, so there is no shopper to recommend to.
            continue
        purchase = {
            "type": "purchase",
            "user_id": receipt["card"],
            "order_id": f"till-{receipt['number']}",
            "ts": receipt["closed"],
            "items": [{"item_id": item, "quantity": count} for item, count in Counter(receipt["scans"]).items()],
        }
        await purchases.send(key=receipt["card"], value=purchase)
