// Raft's messages as bytes.

import fc from 'fast-check';
import { test } from 'tap';
import { ProtocolError } from '../../src/peer/frames.js';
import { decodeMessages, encodeMessage } from '../../src/replication/message-codec.js';
import { encodeGroupState, entryKit, snapshotOf } from '../../src/replication/stored-forms.js';

const configuration = { voters: [3, 1], learners: [2] };
const data = encodeGroupState({ configuration, machine: [Buffer.from('state')] });
const entries = [entryKit.termStart(8, 5), entryKit.configurationEntry(9, 5, configuration)];

const MESSAGES = [
  { type: 'pre-vote', term: 5, lastIndex: 2 ** 50, lastTerm: 4 },
  { type: 'pre-vote-reply', term: 5, granted: true, isSuspect: false },
  { type: 'vote', term: 5, lastIndex: 7, lastTerm: 4 },
  { type: 'vote-reply', term: 5, granted: false, isSuspect: true },
  { type: 'append', term: 5, previousIndex: 7, previousTerm: 4, commitIndex: 6, lastIndex: 10, entries },
  { type: 'snapshot', term: 5, snapshot: snapshotOf({ index: 7, term: 4, endOffset: 70, data }) },
  { type: 'accepted', term: 5, index: 9 },
  { type: 'rejected', term: 5, previousIndex: 7, hintIndex: 3, hintTerm: 2 },
  { type: 'heartbeat', term: 5, commitIndex: 6, round: 11, isResting: true },
  { type: 'heartbeat-reply', term: 5, round: 11, isSuspect: true },
  { type: 'commit', term: 5, commitIndex: 6 },
  { type: 'read', term: 5, id: 12 },
  { type: 'read-reply', term: 5, id: 12, index: 6 },
  { type: 'take-over', term: 5 },
  { type: 'stale-term', term: 5 },
].map((message, position) => ({ group: 65_536 * position, message }));

const FRAME = Buffer.concat(MESSAGES.flatMap(({ group, message }) => encodeMessage(group, message)));

function plain(value) {
  return JSON.stringify(value, (_, inner) => (inner?.type === 'Buffer' ? { ...inner.data } : inner));
}

test('one frame carries every type of message, for many groups', (t) => {
  t.same(JSON.parse(plain(decodeMessages(FRAME))), JSON.parse(plain(MESSAGES)));
  t.end();
});

test('a frame that is cut or changed decodes or gives a protocol error, and never a changed entry', (t) => {
  const position = fc.nat(FRAME.length - 1);

  t.doesNotThrow(() =>
    fc.assert(
      fc.property(position, fc.integer({ min: 1, max: 255 }), fc.option(position), (at, flip, end) => {
        const bytes = Buffer.from(FRAME);

        bytes[at] ^= flip;

        try {
          return decodeMessages(bytes.subarray(0, end ?? undefined))
            .flatMap(({ message }) => message.entries ?? [])
            .every(({ index, payload }) => payload.equals(entries[index - 8].payload));
        } catch (error) {
          return error instanceof ProtocolError;
        }
      }),
      { seed: 1, numRuns: 5000 },
    ),
  );
  t.end();
});
