// What a peer might say, sound or spoiled.

import { create, toBinary } from '@bufbuild/protobuf';
import { groupIdOf, METADATA_GROUP } from '../../src/base/ids.js';
import { PeerService } from '../../src/gen/towpath/internal/v1/peer_pb.js';
import { encodeFrame } from '../../src/peer/frames.js';
import { encodeMessage } from '../../src/replication/message-codec.js';
import { encodeGroupState, entryKit, snapshotOf } from '../../src/replication/stored-forms.js';
import { sampleBatch } from './batches.js';
import { bytesOf } from './entries.js';
import { forgeBlock, mutate, resealEntry } from './mutate.js';

/** The only partition of the first topic. */
const PARTITION_GROUP = groupIdOf(1, 0);

export function frameOf(type, body) {
  return Buffer.concat(encodeFrame(type, [body]));
}

/** Its numbers are small, so that they often fit a young cluster's terms and indexes. */
export function raftMessage(random) {
  const small = () => random.below(7);
  const term = 1 + random.below(3);
  const index = small();
  const configuration = { voters: [1, 2, 3], learners: [] };
  const entry = bytesOf(entryKit.configurationEntry(index + 1, term, configuration));
  const data = encodeGroupState({ configuration, machine: [] });
  const snapshot = snapshotOf({ index, term, endOffset: small(), data });
  const isForged = random.oneIn(2);
  const types = ['pre-vote', 'pre-vote-reply', 'vote', 'vote-reply', 'accepted', 'rejected', 'heartbeat'];
  const others = ['heartbeat-reply', 'commit', 'read', 'read-reply', 'take-over', 'stale-term'];
  const numbers = [
    'lastIndex',
    'lastTerm',
    'previousTerm',
    'commitIndex',
    'hintIndex',
    'hintTerm',
    'round',
    'id',
  ];
  const message = {
    ...Object.fromEntries(numbers.map((name) => [name, small()])),
    type: random.pick(random.oneIn(2) ? ['append', 'snapshot'] : [...types, ...others]),
    term,
    index,
    previousIndex: index,
    granted: random.oneIn(2),
    isSuspect: random.oneIn(2),
    entries: [{ header: isForged ? resealEntry(mutate(random, entry)) : entry, payload: Buffer.alloc(0) }],
    snapshot: { data: isForged ? forgeBlock(random, snapshot.data) : snapshot.data },
  };
  const bytes = Buffer.concat(encodeMessage(random.pick([METADATA_GROUP, PARTITION_GROUP]), message));

  return isForged ? bytes : mutate(random, bytes);
}

/** The body of a call frame, with a sound head and a spoiled request. */
export function forwardedCall(random, id) {
  const group = BigInt(PARTITION_GROUP);
  const topic = { name: 'extra', settings: { partitions: 2 } };
  const [name, request] = random.pick([
    ['append', { group, batch: sampleBatch(random), sequence: { producerId: 7n } }],
    ['settle', { group, revision: 1 }],
    ['seek', { group, position: { at: { case: 'offset', value: 1n } } }],
    ['pull', { group, offset: 1n, endOffset: 2n, maxBytes: 1000, maxRecords: 5, maxWaitMs: 10 }],
    ['standing', { group, acceptsLoss: true }],
    ['change', { requestId: `request ${id}`, change: { case: 'createTopic', value: topic } }],
    ['report', {}],
    ['terms', {}],
  ]);
  const { input } = PeerService.method[name];
  const bytes = toBinary(input, create(input, request));
  const head = Buffer.from([id, 0, 0, 0, name.length, ...Buffer.from(name)]);

  return Buffer.concat([
    head,
    random.oneIn(8) ? bytes : mutate(random, bytes, { keepLength: random.oneIn(2) }),
  ]);
}
