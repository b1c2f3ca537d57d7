"""The loop that a user writes today, tuned, and with no guarantees: a Kafka client, JSON and river's ARF.

It prints its CPU seconds for a record.
"""

import json
import sys
import time
from collections.abc import Callable

import confluent_kafka
import kafka
import orjson
from river.forest import ARFClassifier


def handler(loads: Callable, dumps: Callable) -> Callable[[bytes], bytes]:
    model = ARFClassifier(seed=1)

    def handle(value: bytes) -> bytes:
        x = loads(value)
        id_, label = x.pop("id"), x.pop("label")
        shares = {str(name): share for name, share in model.predict_proba_one(x).items()}
        model.learn_one(x, label)
        return dumps(
            {"id": id_, "prediction": max(shares, key=shares.get, default=None), "probabilities": shares}
        )

    return handle


def on_kafka_python(address: str, source: str, sink: str, events: int) -> float:
    common = {"bootstrap_servers": address, "metrics_enabled": False}
    consumer = kafka.KafkaConsumer(source, auto_offset_reset="earliest", max_poll_records=5000, **common)
    producer = kafka.KafkaProducer(batch_size=2**18, linger_ms=20, **common)
    handle, began = handler(json.loads, lambda record: json.dumps(record).encode()), time.process_time()
    while events > 0:
        for records in consumer.poll(1000).values():
            for record in records:
                producer.send(sink, handle(record.value), partition=0)
            events -= len(records)
    producer.flush()
    return time.process_time() - began


def on_confluent(address: str, source: str, sink: str, events: int) -> float:
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": address, "group.id": source, "enable.auto.commit": False}
    )
    consumer.assign([confluent_kafka.TopicPartition(source, 0, 0)])
    producer = confluent_kafka.Producer({"bootstrap.servers": address, "linger.ms": 20})
    handle, began = handler(orjson.loads, orjson.dumps), time.process_time()
    while events > 0:
        messages = consumer.consume(1000, 0.1)
        for message in messages:
            producer.produce(sink, handle(message.value()))
        producer.poll(0)
        events -= len(messages)
    producer.flush()
    return time.process_time() - began


if __name__ == "__main__":
    client, address, source, sink, events = sys.argv[1:]
    loop = on_confluent if client == "confluent" else on_kafka_python
    print(loop(address, source, sink, int(events)) / int(events))
