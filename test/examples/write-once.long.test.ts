// The transform that writes once, run as the examples' README says. It imports `towpath`, and so needs `dist/`.

import { test } from 'tap';
import { brokerWith } from '../cli/broker.js';
import { runDocumented } from './documented.js';

test('an order whose transform is killed between its send and its ack gets one invoice', async (t) => {
  const { address, storedValues } = await brokerWith(t);

  await runDocumented('Node', address);

  t.strictSame((await runDocumented('Writing once', address)).trim().split('\n'), [
    'order=0 invoice=0 duplicate=false',
    'order=0 invoice=0 duplicate=true',
    'order=1 invoice=1 duplicate=false',
    'order=2 invoice=2 duplicate=false',
  ]);
  t.strictSame(await storedValues('invoices'), [
    'invoice for placed',
    'invoice for paid',
    'invoice for shipped',
  ]);
});
