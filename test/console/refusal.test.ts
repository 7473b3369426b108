import { test } from 'tap';
import { importUnfinished } from '../../src/base/import-errors.js';
import { timedOut } from '../../src/base/wait.js';
import { inConsoleWords } from '../../src/console/data/refusal.js';
import { adviceOn } from '../../src/metadata/access/quota.js';
import { topicNotFound } from '../../src/metadata/topics/topic-tree.js';

test('advice loses its flag or command, and still says what to do', async (t) => {
  t.equal(
    inConsoleWords(topicNotFound('orders').message),
    'There is no topic "orders". Check the name, or create it.',
  );
  t.equal(inConsoleWords(timedOut().message), 'Timed out. Check the cluster.');
  t.notMatch(inConsoleWords(importUnfinished('orders').message), /towpath|--/);
  t.equal(
    inConsoleWords('Too few nodes. Add a node first, with --join, or give the topic fewer.'),
    'Too few nodes. Add a node first, or give the topic fewer.',
  );
  t.equal(
    inConsoleWords('No grant. Ask for it: towpath grant set orders --app shop --publish'),
    'No grant. Ask for it.',
  );
  t.equal(
    inConsoleWords(`Full. Delete some, ${adviceOn('shop', 'storage')}`),
    'Full. Delete some, or have it raised.',
  );
  t.equal(inConsoleWords('In use. Delete those first, or use --force.'), 'In use. Delete those first.');
  t.equal(
    inConsoleWords('This node has no mail relay. Start every node with --smtp-url.'),
    'This node has no mail relay. Ask whoever runs the nodes to change their settings.',
  );
});

test("a user's text stays as it is, even where it looks like a flag, a setting or a sentence", async (t) => {
  for (const name of ['--force', 'a max-message-bytes b', 'a. towpath b', 'a". --b']) {
    t.equal(
      inConsoleWords(topicNotFound(name).message),
      `There is no topic ${JSON.stringify(name)}. Check the name, or create it.`,
    );
  }
});
