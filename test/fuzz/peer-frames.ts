// The framing of the peer port and the codec of Raft's messages, with no node behind them.

import { deepStrictEqual, ok } from 'node:assert/strict';
import { FrameDecoder, FrameType, MAX_HELLO_BYTES, ProtocolError } from '../../src/peer/frames.js';
import { decodeMessages, encodeMessage } from '../../src/replication/message-codec.js';
import { entryKit } from '../../src/replication/stored-forms.js';
import { mutate, some, unlessRefused } from './mutate.js';
import { frameOf, raftMessage } from './peer-samples.js';

function framesIn(stream, chunkLength) {
  const frames = [];
  const decoder = new FrameDecoder((type, body) => frames.push({ type, body }));
  const isAccepted = unlessRefused(ProtocolError, () => {
    for (let position = 0; position < stream.length;) {
      decoder.push(stream.subarray(position, (position += chunkLength())));
    }

    return true;
  });

  return { frames, isAccepted };
}

export function fuzzFraming(random, note) {
  const frames = some(random, 4, () => frameOf(FrameType.hello, random.bytes(random.below(20))));
  const stream = mutate(random, Buffer.concat(frames));
  const whole = framesIn(stream, () => stream.length);

  note(whole.isAccepted ? 'accepted' : 'refused');
  ok(whole.frames.every(({ body }) => body.length <= MAX_HELLO_BYTES));
  deepStrictEqual(
    framesIn(stream, () => 1 + random.below(12)),
    whole,
  );
}

export function fuzzRaftCodec(random, note) {
  const frame = Buffer.concat(some(random, 2, () => raftMessage(random)));
  const decoded = unlessRefused(ProtocolError, () => decodeMessages(frame));

  note(decoded ? 'accepted' : 'refused');

  for (const { group, message } of decoded ?? []) {
    deepStrictEqual(decodeMessages(Buffer.concat(encodeMessage(group, message))), [{ group, message }]);

    // The core reads these as it appends them, when it is too late to refuse.
    message.entries?.forEach((entry) => entryKit.configurationOf(entry));
  }
}
