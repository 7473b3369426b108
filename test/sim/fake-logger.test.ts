// The collecting logger.

import { test } from 'tap';
import { FakeLogger } from './fake-logger.js';

test("a child's lines reach its parent's list, with the fields of both", async (t) => {
  const logger = new FakeLogger();

  logger.info({}, 'Started');
  logger.child({ node: 1 }).child({ group: 2 }).warn({ term: 3 }, 'Lost the lead');

  t.strictSame(logger.lines[1].fields, { node: 1, group: 2, term: 3 });
  t.strictSame(logger.messagesAt('warn'), ['Lost the lead']);
});
