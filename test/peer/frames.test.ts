// Frames, however the network cuts them.

import fc from 'fast-check';
import { test } from 'tap';
import {
  encodeFrame,
  FrameDecoder,
  FrameType,
  MAX_HELLO_BYTES,
  ProtocolError,
} from '../../src/peer/frames.js';

const RUNS = { seed: 1, numRuns: 500 };

test('frames come out whole and in order, wherever the chunks end', (t) => {
  const bodies = fc.array(fc.uint8Array({ maxLength: 40 }));

  t.doesNotThrow(() =>
    fc.assert(
      fc.property(bodies, fc.infiniteStream(fc.integer({ min: 1, max: 30 })), (sent, chunkLengths) => {
        const stream = Buffer.concat(sent.flatMap((body) => encodeFrame(FrameType.raft, [body])));
        const received = [];
        const decoder = new FrameDecoder((_, body) => received.push(body));

        for (let position = 0; position < stream.length;) {
          decoder.push(stream.subarray(position, (position += chunkLengths.next().value)));
        }

        return received.length === sent.length && received.every((body, at) => body.equals(sent[at]));
      }),
      RUNS,
    ),
  );
  t.end();
});

test('a length past the bound is refused from its header alone', (t) => {
  const [header] = encodeFrame(FrameType.hello, [Buffer.alloc(MAX_HELLO_BYTES + 1)]);

  t.throws(() => new FrameDecoder(() => {}).push(header), ProtocolError);
  t.throws(
    () => new FrameDecoder(() => {}).push(Buffer.from('GET / HTTP/1.1\r\n')),
    /is this a Towpath peer port/,
  );
  t.end();
});
