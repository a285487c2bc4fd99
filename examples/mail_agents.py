"""Agents that act on Sidecart's events and lists, by passing them on to the shop's mailer.

What they send is in the same transaction as the event that caused it. So a mailer that reads with
isolation.level=read_committed gets nothing twice and misses nothing, whenever the worker is killed.

    faust -A mail_agents worker
"""

from sidecart.streams.app import app

mail = app.topic("mail")
suggestions = app.topic("mail-suggestions")


@app.agent(app.events)
async def thank_for_orders(events):
    """Thanks shoppers for each order, and reminds them of what is still in their cart."""
    async for user_id, event in events.items():
        if event["type"] == "purchase" and (shopper := app.shoppers.get(user_id)):
            await mail.send(key=user_id, value={"template": "thanks", "order": event["order_id"], "cart": shopper.cart})


@app.agent(app.lists)
async def copy_suggestions(lists):
    """Tells the mailer which three items to show each shopper. A withdrawn list becomes a tombstone."""
    async for user_id, listed in lists.items():
        if listed:
            await suggestions.send(key=user_id, value=[item["item_id"] for item in listed["items"][:3]])
        else:
            await suggestions.send(key=user_id, value=None, value_serializer="raw")  # As JSON it would be `null`.
