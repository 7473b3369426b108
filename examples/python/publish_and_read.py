"""Publishes three records to a topic and reads the topic back, with stock gRPC stubs.

Usage: publish_and_read.py HOST:PORT TOPIC

The broker partitions the records and finds their leaders, so any node will do. See ../README.md for the stubs.
TOWPATH_TLS_CA names a CA's certificate to connect with TLS, and TOWPATH_TOKEN holds a token.
"""

import sys

import grpc
from connection import open_channel
from towpath.v1 import admin_pb2, admin_pb2_grpc, broker_pb2, broker_pb2_grpc, error_pb2, record_pb2

TIMEOUT_SECONDS = 30


def create_topic(channel, topic):
    request = admin_pb2.CreateTopicRequest(name=topic, if_not_exists=True)

    admin_pb2_grpc.AdminServiceStub(channel).CreateTopic(request, timeout=TIMEOUT_SECONDS)


def publish(broker, topic):
    """Returns whether every record was appended."""
    records = [record_pb2.Record(key=b"o-17", value=value) for value in (b"placed", b"paid", b"shipped")]
    response = broker.Publish(broker_pb2.PublishRequest(topic=topic, records=records), timeout=TIMEOUT_SECONDS)

    # The call fails only if every record does, so each result must be looked at.
    for result in response.results:
        if result.HasField("published"):
            print(f"published partition={result.partition} offset={result.published.offset}")
        else:
            report(result.error.reason, result.error.message, result.error.outcome)

    return all(result.HasField("published") for result in response.results)


def read(broker, topic):
    request = broker_pb2.ReadRequest(topic=topic, stop_at_end=True)

    for response in broker.Read(request, timeout=TIMEOUT_SECONDS):
        for delivered in response.batches:
            for place, record in enumerate(delivered.batch.records):
                offset = delivered.offsets[place] if delivered.offsets else delivered.base_offset + place
                key = record.key.decode(errors="replace")
                value = record.value.decode(errors="replace")

                print(f"read partition={delivered.partition} offset={offset} key={key} value={value}")


def report(reason, message, outcome):
    effect = "Nothing was written." if outcome == error_pb2.OUTCOME_NOT_WRITTEN else "A write may have happened."

    print(f"{reason}: {message} {effect}", file=sys.stderr)


def report_failed_call(error):
    # A failure that does not come from the broker, such as a refused connection, has neither trailer.
    trailers = dict(error.trailing_metadata() or ())
    reason = trailers.get("towpath-reason", error.code().name)
    details = error_pb2.Error.FromString(trailers.get("towpath-error-bin", b""))

    report(reason, error.details(), details.outcome)


def main(arguments):
    if len(arguments) != 2:
        print("Usage: publish_and_read.py HOST:PORT TOPIC", file=sys.stderr)
        return 2

    server, topic = arguments

    with open_channel(server) as channel:
        broker = broker_pb2_grpc.BrokerServiceStub(channel)

        try:
            create_topic(channel, topic)
            all_published = publish(broker, topic)
            read(broker, topic)
        except grpc.RpcError as error:
            report_failed_call(error)
            return 1

    return 0 if all_published else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
