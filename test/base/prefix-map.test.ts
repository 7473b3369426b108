import { test } from 'tap';
import { PrefixMap } from '../../src/base/prefix-map.js';

test('a prefix finds the latest value of each key that begins with it, in order', async (t) => {
  const map = new PrefixMap<string>();

  ['a.c', 'b', 'a-b', 'a.b', 'a', 'a.d', 'a.b'].forEach((key, order) => map.set(key, `${key} ${order}`));
  map.delete('a.d');
  map.delete('a.absent');

  t.strictSame(map.startingWith('a.'), ['a.b 6', 'a.c 0']);
  t.equal(map.startingWith('').length, 5);

  map.clear();

  t.strictSame(map.startingWith(''), []);
});
