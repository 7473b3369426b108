"""Opens a channel to a node, by the variables that the `towpath` command reads.

TOWPATH_TLS_CA  the file of the CA's certificate. With it the channel uses TLS.
TOWPATH_TOKEN   an application's KEY:SECRET, a user's NAME:PASSWORD, or a session's token. Every call carries it.
"""

import base64
import os
import sys
from pathlib import Path

import grpc


class SendToken(
    grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor, grpc.StreamStreamClientInterceptor
):
    """gRPC's own call credentials work only with TLS, and a node on loopback may have none."""

    def __init__(self, token):
        # gRPC's headers are ASCII, and a password need not be.
        basic = f"Basic {base64.b64encode(token.encode()).decode()}"

        self.header = ("authorization", basic if ":" in token else f"Bearer {token}")

    def intercept(self, proceed, details, request):
        return proceed(details._replace(metadata=[*(details.metadata or ()), self.header]), request)

    intercept_unary_unary = intercept_unary_stream = intercept_stream_stream = intercept


def read_ca(path):
    try:
        return Path(path).read_bytes()
    except OSError as error:
        sys.exit(f"TOWPATH_TLS_CA: cannot read {path}: {error.strerror}")


def open_channel(server):
    ca_path = os.environ.get("TOWPATH_TLS_CA")
    token = os.environ.get("TOWPATH_TOKEN")

    if ca_path:
        channel = grpc.secure_channel(server, grpc.ssl_channel_credentials(read_ca(ca_path)))
    else:
        channel = grpc.insecure_channel(server)

    return grpc.intercept_channel(channel, SendToken(token)) if token else channel
