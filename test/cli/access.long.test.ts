// The commands for applications, users, roles, grants and the audit log.

import { join } from 'node:path';
import { test } from 'tap';
import { brokerWith, guardedBrokerWith } from './broker.js';
import { clientOf, failsWith, folderWith } from './cli-process.js';

const documentOf = ({ stdout }) => JSON.parse(stdout);

test('an application is made, owns a topic, is given a new secret and is deleted', async (t) => {
  const { address, client, towpath, storedValues } = await guardedBrokerWith(t);
  const { name, key, secret, token } = documentOf(await towpath('app create till --json'));
  const till = clientOf(t, address, token);

  t.strictSame([name, token], ['till', `${key}:${secret}`]);
  t.has(
    await towpath(
      'topic create cards --app till --permission publish --publish-tag eu --sensitive-field pan --json',
    ),
    { code: 0, stderr: '' },
  );
  t.match(
    (await till('topic describe cards')).stdout,
    /Application +till\nPermission +publish\nPublish tags +eu\n.*\nSensitive fields +pan/,
  );

  const refused = await till('produce cards --tag eu --json', '{"pan":1}\n\n{"pan":\0\nlast\n');

  failsWith(t, refused, 1, /^error: Line 3: .*\n1 message .* up to line 4 was written too, except line 3,/);
  t.match(refused.stdout, /^{.*"offset":0,"duplicate":false}\n$/);
  t.strictSame(await storedValues('cards'), ['{"pan":"***"}', 'last']);

  t.has(documentOf(await towpath('topic alter cards --no-publish-tag --no-sensitive-field --json')), {
    application: 'till',
    permission: 'publish',
    stoppedMasking: ['pan'],
  });
  t.match(await client.admin.describeTopic('cards'), {
    publishTags: { length: 0 },
    sensitiveFields: { length: 0 },
  });

  const rotated = (await towpath('app rotate-secret till --overlap 0s')).stdout.trim();

  failsWith(t, await till('cluster health --wait 1h'), 1, /wrong|no longer valid/);
  t.match(documentOf(await till(`--token ${rotated} app describe till --json`)), { key, topicCount: 1 });
  failsWith(t, await towpath('app delete till'), 2, /Pass --yes/);

  await client.admin.deleteTopic('cards');
  await towpath('app delete till --yes');
  t.match((await towpath('app list')).stdout, /^NAME +KEY +TOPICS +CREATED\ndefault +- +0 +-\n$/);
});

test("a role's grant is set, explained, audited and removed", async (t) => {
  const { client, towpath } = await guardedBrokerWith(t, { name: 'orders' });

  await towpath('role create ops');
  await towpath('user create ada --role ops --password-stdin', 'adas-password\n');
  t.has(
    await towpath([
      'grant',
      'set',
      '/',
      '--role',
      'ops',
      '--subscribe',
      '--publish-tag',
      'e\u001b[2Ju',
      '--json',
    ]),
    { code: 0, stderr: '' },
  );

  t.match((await towpath('grant list orders')).stdout, /^\/ +role +ops +publish,subscribe +e \[2Ju +-$/m);
  t.match(
    (await towpath('grant explain orders --user ada')).stdout,
    /^subscribe +yes +.*"ops".*\nmanage +no /m,
  );

  await client.admin.createSubscription({ topic: 'orders', name: 'old' });
  failsWith(t, await towpath('topic delete orders -y --token ada:adas-password'), 1, /manage/);
  t.match(documentOf(await towpath('audit list --principal ada --outcome denied --since -1h -n 5 --json')), [
    { name: String, action: 'DeleteTopic', time: /^\d{4}-.*Z$/ },
  ]);

  t.has(documentOf(await towpath('user alter ada --role admin --json')), { roles: ['admin'] });
  t.has(documentOf(await towpath('sub alter orders old --take-over --json --token ada:adas-password')), {
    creator: 'ada',
  });

  await towpath('grant remove / --role ops --yes');
  t.strictSame(await client.access.listGrants({ role: 'ops' }), []);

  await Promise.all([towpath('role delete ops --yes'), towpath('user delete ada --yes')]);
  t.strictSame(documentOf(await towpath('role list --json')), [{ name: 'admin', users: ['admin'] }]);
});

test('a password is read as people save it', async (t) => {
  const { towpath, connectAs } = await guardedBrokerWith(t);
  const files = {
    notepad: '\uFEFFpâss wörd\r\n',
    powershell: Buffer.from('\uFEFFpâss wörd\r\n', 'utf16le'),
  };
  const folder = folderWith(t, files);

  for (const name of Object.keys(files)) {
    await towpath(['user', 'create', name, '--password-file', join(folder, name)]);
    await t.resolves(connectAs(`${name}:pâss wörd`));
  }

  failsWith(t, await towpath('user create ada', 'password\n'), 2, /Pass --password-stdin/);
  failsWith(t, await towpath('user create ada --password-stdin', '\n'), 2, /no password in stdin/);
  failsWith(t, await towpath('user create ada --password-stdin', 'ada\npassword\n'), 2, /one line/);
});

test('while access control is off, setting a permission works and warns', async (t) => {
  const { towpath } = await brokerWith(t);
  const warned = { code: 0, stderr: /warning: .*nothing enforces/ };

  t.match(await towpath('app create till'), warned);
  t.match(await towpath('topic create orders --app till --permission subscribe'), warned);
  t.match(await towpath('grant set orders --app till'), warned);
  t.match(await towpath('topic alter orders --sensitive-field pan --json'), {
    stdout: /"permission":"none"/,
    stderr: /^$/,
  });
  failsWith(t, await towpath('grant set orders --publish'), 2, /--app NAME or --role NAME/);
});
