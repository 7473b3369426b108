import { test } from 'tap';
import { importUnfinished } from '../../src/base/import-errors.js';
import { timedOut } from '../../src/base/wait.js';
import { inConsoleWords } from '../../src/console/data/refusal.js';
import { topicNotFound } from '../../src/metadata/topics/topic-tree.js';

test('advice for the command line is left out, and other advice stays', async (t) => {
  t.equal(inConsoleWords(topicNotFound('orders').message), 'There is no topic "orders". Check the name.');
  t.equal(inConsoleWords(timedOut().message), 'Timed out.');
  t.notMatch(inConsoleWords(importUnfinished('orders').message), /towpath|--/);
  t.equal(
    inConsoleWords('Too few nodes. Add a node first, with --join, or give the topic fewer.'),
    'Too few nodes. Give the topic fewer.',
  );
  t.equal(inConsoleWords('No grant. Ask for it: towpath grant set orders --app shop --publish'), 'No grant.');
});

test("a user's text stays as it is, even where it looks like a flag, a setting or a sentence", async (t) => {
  for (const name of ['--force', 'a max-message-bytes b', 'a. towpath b', 'a". --b']) {
    t.equal(
      inConsoleWords(topicNotFound(name).message),
      `There is no topic ${JSON.stringify(name)}. Check the name.`,
    );
  }
});
