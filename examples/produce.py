"""Put something in a shopper's cart: python produce.py [HOST:PORT [TOPIC]]"""

import json
import sys
import time

from kafka import KafkaProducer

broker, topic = sys.argv[1:] + ["127.0.0.1:9092", "clicks"][len(sys.argv) - 1 :]
event = {"type": "cart", "event_id": f"e{time.time_ns()}", "user_id": "u1", "item_id": "pasta-500g", "ts": time.time()}

producer = KafkaProducer(bootstrap_servers=broker)
producer.send(topic, key=event["user_id"].encode(), value=json.dumps(event).encode()).get(timeout=60)
producer.close()
