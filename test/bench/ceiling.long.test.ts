import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'tap';
import { encodeFrame } from '../../bench/bare/protocol.js';
import { recordsOf, TOPIC } from '../../bench/ceiling/produce.js';
import { splitter } from '../../bench/ceiling/splitter.js';
import { messageLength } from '../../bench/kafka/frame.js';
import { encodeProduce } from '../../bench/kafka/messages.js';
import { Sandbox } from '../../bench/sandbox.js';
import { meterCost } from '../../bench/server-cost.js';
import { REPLICATED } from '../../bench/system.js';
import { ceilingSystem } from '../../bench/systems/ceiling.js';
import { verify } from '../../bench/verify.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { RecordSource } from '../../src/cli/bench/records.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { temporaryFolder } from './leftovers.js';

test('requests come out whole, however the reads cut them', async (t) => {
  const frames = [1, 40, 7].map((length) => encodeFrame([{ value: Buffer.alloc(length, length) }]));
  const stream = Buffer.concat(frames.map((frame) => encodeProduce(TOPIC, frame)));

  for (const readBytes of [1, 3, 57, 100, stream.length]) {
    const found = [];
    const onData = splitter(messageLength, (request) => found.push(recordsOf(request)));

    for (let position = 0; position < stream.length; position += readBytes) {
      onData(stream.subarray(position, position + readBytes));
    }

    t.strictSame(found, frames);
  }
});

test('the ceiling has its cost counted and its three logs read back, and damage to one is found', async (t) => {
  const sandbox = new Sandbox(temporaryFolder(t), new AbortController().signal);
  const { signal } = sandbox;
  const source = new RecordSource(100);

  t.teardown(() => sandbox.close());

  const deployment = await ceilingSystem.start(REPLICATED, sandbox);
  const readBack = () => verify(deployment, new Verifier(source), signal);
  const costOf = meterCost(sandbox.processIds);

  // Each batch is longer than one read of a socket.
  await runLoad(
    deployment,
    source,
    { recordsPerSend: 1000, window: 4, durationMs: 60_000, maxBytes: 1e6 },
    signal,
  );
  await readBack();

  for (const [name, figure] of Object.entries(costOf(source.count))) {
    t.equal(figure > 0, process.platform === 'linux', name);
  }

  function flipBit(log, position) {
    const bytes = readFileSync(join(sandbox.folder, log));

    bytes[position] ^= 1;
    writeFileSync(join(sandbox.folder, log), bytes);
  }

  flipBit('follower-1', 500);
  await t.rejects(readBack(), { message: /follower's log differs/ });
  flipBit('leader', 500);
  await t.rejects(readBack(), { message: /a batch matches its CRC/ });
  flipBit('leader', 20);
  await t.rejects(readBack(), { message: /a header matches its CRC/ });
});
