"""Print the first list for shopper u1: python consume.py [HOST:PORT [TOPIC]]"""

import json
import sys

from kafka import KafkaConsumer

broker, topic = sys.argv[1:] + ["127.0.0.1:9092", "recommendations"][len(sys.argv) - 1 :]

consumer = KafkaConsumer(topic, bootstrap_servers=broker, auto_offset_reset="earliest")
for record in consumer:
    if record.key == b"u1" and record.value is not None:  # No value means that the shopper's list is withdrawn.
        found = json.loads(record.value)
        print("u1", found["anchors"], "->", ", ".join(f"{i['item_id']} ({i['reason']})" for i in found["items"]))
        break
consumer.close()
