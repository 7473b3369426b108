"""confluent-kafka as the producer and the group member that kafka-clients.ts describes."""

import json
import signal
import sys
import threading

from confluent_kafka import Consumer, Producer


def produce(settings, topics):
    producer = Producer(settings)
    failures = []

    def note_delivery(error, _message):
        if error is not None:
            failures.append(str(error))

    for line in sys.stdin:
        key, value = line.rstrip("\n").split(":")
        producer.produce(topics[0], key=key, value=value, on_delivery=note_delivery)
        producer.poll(0)

    producer.flush()

    if failures:
        sys.exit("\n".join(failures))


def consume(settings, topics):
    interrupted = threading.Event()
    signal.signal(signal.SIGINT, lambda *_: interrupted.set())

    consumer = Consumer(settings)
    consumer.subscribe(topics)

    while not interrupted.is_set():
        message = consumer.poll(0.1)

        if message is None:
            continue

        if message.error():
            print(message.error(), file=sys.stderr)
        else:
            print(message.topic(), message.partition(), message.offset(), message.value().decode(), flush=True)

    consumer.close()


role, settings_json, *topic_names = sys.argv[1:]
{"produce": produce, "consume": consume}[role](json.loads(settings_json), topic_names)
