// Users' text in messages.

import { test } from 'tap';
import { quote } from '../../src/base/error.js';

test('quoted text holds no control that a terminal would obey, and still parses to the same text', async (t) => {
  const text = 'a\u001b[2J\u009b2J\u007f\u202Eé\n';

  t.equal(quote(text), String.raw`"a\u001b[2J\u009b2J\u007f\u202eé\n"`);
  t.equal(JSON.parse(quote(text)), text);
});
