"""The words that shops use for event types, order statuses and stock. Each is compared in its `plain` form."""

from sidecart.streams.events.dialects import ga4, segment
from sidecart.streams.events.tables.names import plain

USUAL_WORDS = {
    "view": "view viewed views productview viewproduct itemview detail detailpageview click clicks clicked pv",
    "cart": "cart carts add added addedtocart addcart cartadd addtobasket",
    "uncart": "uncart remove removed removedfromcart cartremove removefrombasket",
    "purchase": "purchase purchased buy bought order orders ordered transaction sale payment",
    "refund": "refund refunded return returned",
    "engagement": "engagement rating rate",
}
TYPE_WORDS = {word: kind for kind, words in USUAL_WORDS.items() for word in words.split()} | {
    plain(name): kind for name, kind in (segment.TYPES | ga4.TYPES).items()
}

# Statuses of an order that was placed and then refunded or cancelled, and of one that was never placed.
UNDONE = "refunded returned cancelled canceled voided"
NEVER_PLACED = (
    "failed draft checkoutdraft autodraft pendingpayment awaitingpayment paymentfailed declined expired abandoned "
    "incomplete trash fraud suspectedfraud"
)

IN_STOCK = (
    "true t yes y instock available backorder onbackorder preorder limitedavailability availablefororder lowstock"
)
OUT_OF_STOCK = "false f no n outofstock soldout unavailable notavailable discontinued"
STOCK_WORDS = dict.fromkeys(IN_STOCK.split(), True) | dict.fromkeys(OUT_OF_STOCK.split(), False)

GUEST = "guest-"  # A guest is a shopper whose id is this, followed by their order or session id.
