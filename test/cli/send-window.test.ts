// The order, the bound and the accounting of what `produce` has on its way.

import { setImmediate as turn } from 'node:timers/promises';
import { test } from 'tap';
import { Deferred } from '../../src/base/deferred.js';
import { TowpathError } from '../../src/base/error.js';
import { SendWindow } from '../../src/cli/produce/send-window.js';

function setUp() {
  const sends = [];
  const acknowledged = [];
  const window = new SendWindow({
    send: () => {
      sends.push(new Deferred());

      return sends.at(-1).promise;
    },
    acknowledge: async (results) => void acknowledged.push(...results),
    fail: () => {},
  });
  const add = (lineNumber, sizeBytes = 1) => window.add([{ record: {}, sizeBytes, lineNumber }]);

  return { window, sends, acknowledged, add };
}

test('a full window holds up the input until a chunk is acknowledged', async (t) => {
  const { sends, add } = setUp();
  const added = add(1, 8 * 2 ** 20).then(() => 'room');

  t.equal(await Promise.race([added, turn('full')]), 'full');
  sends[0].resolve([]);
  t.equal(await added, 'room');
});

test('what is written after a failed chunk is owned up to, but not printed out of place', async (t) => {
  const { window, sends, acknowledged, add } = setUp();

  await Promise.all([1, 2, 3, 4].map((line) => add(line)));
  sends[3].reject(new TowpathError('CLOSED', 'Later.'));
  sends[2].resolve(['third']);
  sends[1].reject(new TowpathError('REPLICA_DOWN', 'First.'));
  sends[0].resolve(['first']);
  await window.drain();
  await add(5);

  t.strictSame([acknowledged, sends.length, window.failure.message], [['first'], 4, 'First.']);
  t.match(
    window.account('acknowledged'),
    /^1 message was .* line 1; the rest up to line 3 may have been written/,
  );
});

test('a failure of unknown outcome is not passed off as unwritten', async (t) => {
  const { window, sends, add } = setUp();

  await add(1);
  sends[0].reject(new TowpathError('TIMED_OUT', 'Timed out.', { outcome: 'unknown' }));
  await window.drain();

  t.match(window.account('acknowledged'), /^0 messages .* up to line 1 may have been written/);
});
