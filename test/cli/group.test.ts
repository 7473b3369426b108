// `towpath group` against a real broker.

import { test } from 'tap';
import { eventually } from '../e2e/process-cluster.js';
import { kafkaAt } from '../kafka/socket.js';
import { Consumer } from '../kafka/stories.js';
import { brokerWith } from './broker.js';
import { failsWith } from './cli-process.js';

test('a group is listed, described, moved and deleted, but not changed while it has a member', async (t) => {
  const { address, client, towpath } = await brokerWith(t, { name: 'orders', partitions: 2 });
  const json = async (commandLine) => JSON.parse((await towpath(`--json ${commandLine}`)).stdout);
  const offsetsIn = ({ partitions }) => partitions.map(({ committedOffset }) => committedOffset);
  const member = new Consumer(kafkaAt(t, address), { groupInstanceId: 'till-1' });

  t.match(await towpath('group list'), { code: 0, stdout: /^$/, stderr: /There are no groups/ });
  await client
    .producer()
    .sendBatch('orders', [{ value: 'a' }, { value: 'b' }, { value: 'c' }], { partition: 0 });
  t.strictSame(offsetsIn(await json('group seek billing --topic orders --to start')), [0, 0]);
  await eventually(async () => (await member.settle({ sessionTimeoutMs: 300_000 })) === member.memberId);
  await member.commit(1);

  const [listed, described, table, details, ...refused] = await Promise.all([
    json('group list bill'),
    json('group describe billing'),
    towpath('group list'),
    towpath('group describe billing'),
    towpath('group seek billing --to end'),
    towpath('group delete billing --yes'),
  ]);
  const members = [{ id: member.memberId, clientId: 'test', host: '127.0.0.1', instanceId: 'till-1' }];
  const group = { name: 'billing', state: 'Stable', owner: null, members, lag: 2 };

  t.strictSame(listed, [group]);
  t.strictSame(described, {
    ...group,
    partitions: [
      { topic: 'orders', partition: 0, committedOffset: 1, endOffset: 3, lag: 2 },
      { topic: 'orders', partition: 1, committedOffset: 0, endOffset: 0, lag: 0 },
    ],
  });
  t.match(table.stdout, /^GROUP +STATE +MEMBERS +LAG +OWNER\nbilling +Stable +1 +2 +-\n$/);
  t.match(details.stdout, /State +Stable\n.*test +127\.0\.0\.1 +till-1\n.*orders +0 +1 +3 +2\n/s);
  refused.forEach((result) => failsWith(t, result, 1, /member/));

  await member.kafka.call('LeaveGroup', { groupId: 'billing', members: [member.claim] });
  t.strictSame(offsetsIn(await json('group seek billing --to 2 -p 0')), [2, 0]);
  t.equal((await member.committed()).offset, 2);

  failsWith(t, await towpath('group delete billing'), 2, /--yes/);
  t.strictSame(await json('group delete billing --yes'), { name: 'billing', deleted: true });
  failsWith(t, await towpath('group describe billing'), 1, /no consumer group "billing"/);
});
