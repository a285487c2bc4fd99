"""From a CSV of order lines to lists: python quickstart.py. The orders in orders.csv are made up."""

from pathlib import Path

import sidecart

model = sidecart.fit(Path(__file__).with_name("orders.csv"))
for cart in (["pasta"], ["gin", "tonic"]):
    picks = model.recommend(cart=cart, user_id="u1", count=2)
    print(cart, "->", [(pick.item_id, pick.reason) for pick in picks])
