// The order and the grouping of one call's responses.

import { once } from 'node:events';
import { Writable } from 'node:stream';
import { test } from 'tap';
import { outgoingOf, ResponseWriter } from '../../src/api/traffic/response-writer.js';
import { Traffic } from '../../src/api/traffic/traffic.js';
import { KIB } from '../../src/base/units.js';

function writerTo(write: Writable['_write']) {
  const target = new Writable({ write });

  return { target, writer: new ResponseWriter(new Traffic(), target, () => target.destroy()) };
}

test('small responses that wait share a write, and keep their order round a large one', async (t) => {
  const writes: Buffer[] = [];
  const taken: number[] = [];
  const responses = [1, 2, 3, 300 * KIB, 4, 5].map((bytes, place) => Buffer.alloc(bytes, place));
  const { target, writer } = writerTo((chunk, _, done) => {
    writes.push(chunk);
    setImmediate(done);
  });

  responses.forEach((bytes, place) => writer.write(outgoingOf(bytes), () => taken.push(place)));
  writer.onIdle(() => target.end());
  await once(target, 'finish');

  t.strictSame(
    writes.map(({ length }) => length),
    [1, 2 + 3, 256 * KIB, 44 * KIB, 4 + 5],
  );
  t.ok(Buffer.concat(writes).equals(Buffer.concat(responses)));
  t.strictSame([taken, writer.heldBytes], [[0, 1, 2, 3, 4, 5], 0]);
});

test('closing calls back once for each response that was never taken', async (t) => {
  const { writer } = writerTo(() => {});
  const ended: string[] = [];
  const send = (name: string) => writer.write(outgoingOf(Buffer.from(name)), () => ended.push(name));

  ['stuck', 'waiting'].forEach(send);
  writer.onIdle(() => ended.push('idle'));
  writer.close();
  writer.close();
  send('late');

  t.strictSame([ended, writer.heldBytes], [['stuck', 'waiting', 'idle', 'late'], 0]);
});
