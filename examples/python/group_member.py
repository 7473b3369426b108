"""Handles a subscription's messages as one member of its group, with stock gRPC stubs.

Usage: group_member.py HOST:PORT TOPIC SUBSCRIPTION

Start it twice, and the two share the partitions. Any node will do. See ../README.md for the stubs.
TOWPATH_TLS_CA names a CA's certificate to connect with TLS, and TOWPATH_TOKEN holds a token.
"""

import queue
import signal
import sys

import grpc
from connection import open_channel
from towpath.v1 import admin_pb2_grpc, broker_pb2, broker_pb2_grpc, subscription_pb2

TIMEOUT_SECONDS = 30


def handle(record, attempt):
    """Your work goes here. An exception is a failed attempt, as for a value that is not UTF-8."""
    print(f"handled value={record.value.decode()} attempt={attempt}", flush=True)


def create_subscription(channel, topic, name):
    request = subscription_pb2.CreateSubscriptionRequest(topic=topic, name=name, if_not_exists=True)

    # `from` is a keyword in Python.
    getattr(request, "from").edge = broker_pb2.EDGE_START
    admin_pb2_grpc.AdminServiceStub(channel).CreateSubscription(request, timeout=TIMEOUT_SECONDS)


def settlement_of(delivery):
    # A delivery has one record, unless the join asks for more.
    record = delivery.batches[0].batch.records[0]

    try:
        handle(record, delivery.attempt)
    except Exception as error:
        print(f"failed attempt={delivery.attempt}: {error}", file=sys.stderr)
        return broker_pb2.SubscribeRequest(nack=broker_pb2.Settlement(delivery_id=delivery.id, error=str(error)))

    return broker_pb2.SubscribeRequest(ack=broker_pb2.Settlement(delivery_id=delivery.id))


def take_part(channel, topic, name):
    requests = queue.SimpleQueue()
    is_handling = is_leaving = False

    # A stream that ends without a leave counts as a crash, and costs the message in hand an attempt.
    def leave(*_):
        nonlocal is_leaving
        is_leaving = True

        # An ack that came after the leave would not count.
        if not is_handling:
            requests.put(broker_pb2.SubscribeRequest(leave=broker_pb2.Leave()))

    signal.signal(signal.SIGINT, leave)
    signal.signal(signal.SIGTERM, leave)

    # One delivery at a time, as the deadline of any other would run while it waited here.
    join = broker_pb2.Join(topic=topic, subscription=name, member_name="python", max_deliveries=1)
    requests.put(broker_pb2.SubscribeRequest(join=join))

    # The broker ends the stream after the leave.
    for response in broker_pb2_grpc.BrokerServiceStub(channel).Subscribe(iter(requests.get, None)):
        if response.HasField("delivery") and not is_leaving:
            is_handling = True
            requests.put(settlement_of(response.delivery))
            is_handling = False

            if is_leaving:
                leave()


def main(arguments):
    if len(arguments) != 3:
        print("Usage: group_member.py HOST:PORT TOPIC SUBSCRIPTION", file=sys.stderr)
        return 2

    server, topic, name = arguments

    with open_channel(server) as channel:
        try:
            create_subscription(channel, topic, name)
            take_part(channel, topic, name)
        except grpc.RpcError as error:
            reason = dict(error.trailing_metadata() or ()).get("towpath-reason", error.code().name)
            print(f"{reason}: {error.details()}", file=sys.stderr)
            return 1

    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
