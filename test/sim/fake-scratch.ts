// Scratch tables in memory. Each call takes a turn of the fake clock, and a test can make the next ones fail.

import { countWhile } from '../../src/base/search.js';
import type { Clock } from '../../src/env/clock.js';
import type { Scratch, ScratchTable } from '../../src/env/scratch.js';

const textOf = (key) => Buffer.from(key).toString('latin1');

export class FakeScratch implements Scratch {
  failures = 0;

  constructor(private readonly clock: Clock) {}

  open(): ScratchTable {
    const values = new Map<string, Uint8Array>();
    const keys: string[] = [];
    const placeOf = (key) => countWhile(keys.length, (at) => keys[at] < key);
    const later = async (work) => {
      await new Promise<void>((resolve) => this.clock.after(0, resolve));

      if (this.failures > 0) {
        this.failures -= 1;
        throw new Error('The scratch table has failed.');
      }

      return work();
    };

    function write({ key, value }) {
      const text = textOf(key);

      keys.splice(placeOf(text), Number(values.has(text)), ...(value === undefined ? [] : [text]));
      values.delete(text);

      if (value !== undefined) {
        values.set(text, Buffer.from(value));
      }
    }

    function range({ after, before, maxRows, maxBytes }) {
      const start = placeOf(`${textOf(after)}\0`);
      const rows = [];
      let bytes = 0;

      for (const key of keys.slice(start, Math.min(start + maxRows, placeOf(textOf(before))))) {
        if (bytes <= maxBytes) {
          rows.push({ key: Buffer.from(key, 'latin1'), value: values.get(key) });
          bytes += key.length + values.get(key).length;
        }
      }

      return rows;
    }

    return {
      get: (wanted) => later(() => wanted.map((key) => values.get(textOf(key)))),
      range: (bounds) => later(() => range(bounds)),
      write: (rows) => later(() => rows.forEach(write)),
      discard: () => {},
    };
  }
}
