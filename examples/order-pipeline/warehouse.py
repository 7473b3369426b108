"""The warehouse packs orders, with stock gRPC stubs over TLS. It leaves once it has packed COUNT of them.

Usage: warehouse.py COUNT
"""

import json
import os
import queue
import sys
from pathlib import Path

import grpc
from towpath.v1.broker_pb2 import Join, Leave, Settlement, SubscribeRequest
from towpath.v1.broker_pb2_grpc import BrokerServiceStub


def pack_orders(broker, count):
    packed = set()
    requests = queue.SimpleQueue()
    metadata = [("authorization", f"Bearer {os.environ['TOWPATH_TOKEN']}")]

    requests.put(SubscribeRequest(join=Join(topic="orders", subscription="packing", max_deliveries=1)))

    # The broker ends the stream after the leave.
    for response in broker.Subscribe(iter(requests.get, None), metadata=metadata):
        if not response.HasField("delivery"):
            continue

        order = json.loads(response.delivery.batches[0].batch.records[0].value)

        print(f"packed {order['id']}, paid by card {order['card']}", flush=True)
        packed.add(order["id"])
        requests.put(SubscribeRequest(ack=Settlement(delivery_id=response.delivery.id)))

        if len(packed) == count:
            requests.put(SubscribeRequest(leave=Leave()))


# One node is enough, whichever it is: it passes calls on to the partitions' leaders.
server = os.environ["TOWPATH_SERVER"].split(",")[0]
credentials = grpc.ssl_channel_credentials(Path(os.environ["TOWPATH_TLS_CA"]).read_bytes())

with grpc.secure_channel(server, credentials) as channel:
    pack_orders(BrokerServiceStub(channel), int(sys.argv[1]))
