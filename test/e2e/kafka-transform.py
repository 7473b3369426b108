"""A consume-transform-produce job on confluent-kafka. It copies "input" to "output", and prints how each transaction ended."""

import itertools
import sys
import time

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

BATCH_SECONDS = 0.1
ABORT_EVERY = 8

servers, name = sys.argv[1:]
common = {"bootstrap.servers": servers, "reconnect.backoff.max.ms": 500}
producer = Producer({**common, "transactional.id": name})
consumer = Consumer(
    {
        **common,
        "group.id": "transform",
        "group.instance.id": name,
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "fetch.wait.max.ms": 100,
        "heartbeat.interval.ms": 500,
        "session.timeout.ms": 10_000,
    }
)
batch = []
membership = None


def note_assigned(_consumer, _partitions):
    global membership
    membership = consumer.consumer_group_metadata()


def note_revoked(_consumer, _partitions):
    batch.clear()


def gather():
    end = time.monotonic() + BATCH_SECONDS

    while not batch or time.monotonic() < end:
        message = consumer.poll(BATCH_SECONDS)

        if message is not None and message.error():
            print(message.error(), file=sys.stderr)
        elif message is not None:
            batch.append(message)


def retrying(step, *arguments):
    while True:
        try:
            return step(*arguments)
        except KafkaException as failure:
            if not failure.args[0].retriable():
                raise


def transform(commits):
    """Returns whether it has committed."""
    ends = {message.partition(): message.offset() + 1 for message in batch}
    offsets = [TopicPartition("input", partition, end) for partition, end in ends.items()]

    for message in batch:
        producer.produce("output", key=str(message.partition()), value=message.value())

    retrying(producer.send_offsets_to_transaction, offsets, membership)
    producer.flush()

    if commits:
        retrying(producer.commit_transaction)

    return commits


def abort():
    retrying(producer.abort_transaction)

    for partition, start in {message.partition(): message.offset() for message in reversed(batch)}.items():
        consumer.seek(TopicPartition("input", partition, start))


retrying(producer.init_transactions)
consumer.subscribe(["input"], on_assign=note_assigned, on_revoke=note_revoked)

for number in itertools.count():
    gather()
    producer.begin_transaction()

    try:
        has_committed = transform(number % ABORT_EVERY != 1)
    except KafkaException as failure:
        if not failure.args[0].txn_requires_abort():
            raise

        has_committed = False

    if not has_committed:
        abort()

    print("committed" if has_committed else "aborted", flush=True)
    batch.clear()
