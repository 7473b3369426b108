// The peer port of real nodes on the in-memory network. Node 3 is stopped, and spoiled bytes come in its name.
//
// Bad hellos, frames and calls must harm nothing. Raft trusts its members, so a well-formed message that lies may
// stop a replica, but only by one of its own assertions.

import { deepStrictEqual, ok } from 'node:assert/strict';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { InvariantError } from '../../src/base/assert.js';
import { errorFromWire } from '../../src/base/error-codec.js';
import { HelloSchema } from '../../src/gen/towpath/internal/v1/handshake_pb.js';
import { ErrorSchema } from '../../src/gen/towpath/v1/error_pb.js';
import { FramedSocket, FrameType } from '../../src/peer/frames.js';
import { SimCluster } from '../sim/sim-cluster.js';
import { mutate } from './mutate.js';
import { forwardedCall, frameOf, raftMessage } from './peer-samples.js';

const INPUTS_PER_CLUSTER = 40;
const VALUES = ['a', 'b', 'c'];

/** Longer than a handshake may take, and than a link may be silent. */
const SILENCE_MS = 3000;

function helloBody(to, linkId, bulk) {
  const hello = { protocolVersion: 1, featureLevel: 2, from: 3, to, founders: [1, 2, 3], linkId, bulk };

  return toBinary(HelloSchema, create(HelloSchema, hello));
}

class StandIn {
  connections = [];

  constructor(cluster, note) {
    this.cluster = cluster;
    this.note = note;
    this.network = cluster.network.attach(cluster.machine(3).peerAddress);
  }

  /** Opens a link's two sockets, and says on each what `hello` returns. */
  dial(to, hello = (body) => frameOf(FrameType.hello, body)) {
    const linkId = `link ${this.connections.length}`;

    return [false, true].map((bulk) => {
      const socket = this.network.connect(this.cluster.machine(to).peerAddress);
      const connection = { isClosed: false, write: (bytes) => socket.write([bytes]) };
      const listener = {
        frame: (type, body) => this.hear(type, body),
        closed: () => (connection.isClosed = true),
      };

      new FramedSocket(socket, listener).trust(listener);
      connection.write(hello(helloBody(to, linkId, bulk)));
      this.connections.push(connection);

      return connection;
    })[1];
  }

  hear(type, body) {
    if (type === FrameType.hello && fromBinary(HelloSchema, body).refusal) {
      this.note('hello refused');
    } else if (type === FrameType.reply) {
      const error = body[4] === 0 ? undefined : errorFromWire(fromBinary(ErrorSchema, body.subarray(5)));

      this.note(error ? `call refused, ${error.reason}` : 'call answered');
    }
  }
}

async function sendOne(random, standIn, id, withRaft) {
  const { cluster, note } = standIn;
  const to = random.pick([1, 2]);

  if (!withRaft && random.oneIn(4)) {
    standIn.dial(to, (body) =>
      random.oneIn(2)
        ? frameOf(FrameType.hello, mutate(random, body))
        : mutate(random, frameOf(FrameType.hello, body)),
    );

    return;
  }

  const connection = standIn.dial(to);
  const call = forwardedCall(random, id);
  const notRaft = random.pick([0, FrameType.ping, FrameType.call, FrameType.reply, FrameType.cancel, 255]);

  await cluster.sleep(2);

  if (withRaft) {
    connection.write(frameOf(FrameType.raft, raftMessage(random)));
  } else {
    connection.write(
      random.oneIn(4) ? frameOf(notRaft, mutate(random, call)) : frameOf(FrameType.call, call),
    );
  }

  await cluster.sleep(10);
  note(connection.isClosed ? 'link closed' : 'link kept');
}

function fuzzCluster(random, note, withRaft) {
  return SimCluster.run({ seed: random.below(2 ** 32) }, async (cluster, client) => {
    const producer = client.producer();

    await client.admin.createTopic({ name: 'orders', replicas: 3 });

    for (const value of VALUES) {
      await producer.send('orders', { value });
    }

    await cluster.stop(3);

    const standIn = new StandIn(cluster, note);

    for (let id = 0; id < INPUTS_PER_CLUSTER; id += 1) {
      await sendOne(random, standIn, id, withRaft);
    }

    await cluster.sleep(SILENCE_MS);
    ok(
      standIn.connections.every(({ isClosed }) => isClosed),
      'no silent socket is kept',
    );

    const stops = [1, 2]
      .flatMap((id) => cluster.machine(id).logger.lines)
      .filter(({ message }) => message === 'A replica has stopped');

    for (const { fields } of stops) {
      if (!withRaft || !(fields.err instanceof InvariantError)) {
        throw fields.err;
      }

      note('replica stopped by an assertion');
    }

    if (!withRaft) {
      await producer.send('orders', { value: 'after' });

      const values = await cluster.valuesOn(random.pick([1, 2]), 'orders');

      deepStrictEqual([...values.slice(0, VALUES.length), values.at(-1)], [...VALUES, 'after']);
    }
  });
}

export function fuzzLiveCalls(random, note) {
  return fuzzCluster(random, note, false);
}

export function fuzzLiveRaft(random, note) {
  return fuzzCluster(random, note, true);
}
