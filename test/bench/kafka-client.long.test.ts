import { test } from 'tap';
import { batchesIn } from '../../bench/kafka/batches.js';
import { LongSendSource } from '../../bench/long-sends.js';
import { Sandbox } from '../../bench/sandbox.js';
import { SINGLE } from '../../bench/system.js';
import { towpathKafkaSystem } from '../../bench/systems/towpath-kafka.js';
import { verify } from '../../bench/verify.js';
import { runLoad } from '../../src/cli/bench/load.js';
import { Verifier } from '../../src/cli/bench/verifier.js';
import { batchOf } from '../kafka/batches.js';
import { temporaryFolder } from './leftovers.js';

test('the bare Kafka client reads back what it wrote, and a send fails if it is refused or cut off', async (t) => {
  const sandbox = new Sandbox(temporaryFolder(t), new AbortController().signal);
  const { signal } = sandbox;

  t.teardown(() => sandbox.close());

  // One node is enough to show what a client does.
  const deployment = await towpathKafkaSystem.start({ ...SINGLE, partitions: 3 }, sandbox);
  const source = new LongSendSource(100);
  const partitions = new Set();

  // Each lane uses its request again. The longest sends go past the end of the source's pattern.
  for (const recordsPerSend of [1, 15_000, 70]) {
    const load = { recordsPerSend, window: 2, durationMs: 60_000, maxBytes: 5 * 100 * recordsPerSend };

    await runLoad(deployment, source, load, signal);
  }

  const verifier = new (class extends Verifier {
    override accept(partition, value) {
      partitions.add(partition);
      super.accept(partition, value);
    }
  })(source, false, !deployment.isUnordered);

  await verify(deployment, verifier, signal);
  t.equal(verifier.count, 5 * 15_071);
  t.equal(partitions.size, 3);

  await t.rejects(deployment.send(Array(2).fill({ value: Buffer.alloc(5e6) })), {
    message: /^Produce was answered with MESSAGE_TOO_LARGE \(10\)/,
  });

  process.kill(sandbox.processIds[0], 'SIGKILL');
  await t.rejects(deployment.send([{ value: Buffer.alloc(100) }]), { message: /closed|ECONNRESET|EPIPE/ });
});

test("a fetch's last batch may be cut short, but none may be damaged", async (t) => {
  const batch = batchOf(['one', 'two']);
  const records = Buffer.concat([batch, batch]);

  for (const length of [batch.length, batch.length + 11, records.length - 1]) {
    t.strictSame([...batchesIn(records.subarray(0, length))], [{ baseOffset: 0, batch }]);
  }

  records[records.length - 2] ^= 1;
  t.throws(() => [...batchesIn(records)], /a batch matches its CRC/);
});
