// Cutting input into lines.

import { test } from 'tap';
import { LineSplitter } from '../../src/cli/produce/lines.js';

function split(input, chunkBytes, maxLineBytes = 100) {
  const lines = [];
  const splitter = new LineSplitter(maxLineBytes, ({ number, bytes }) =>
    lines.push(`${number}:${bytes.toString('latin1')}`),
  );

  for (let start = 0; start < input.length; start += chunkBytes) {
    splitter.push(input.subarray(start, start + chunkBytes));
  }

  splitter.end();

  return lines;
}

test('lines are the same wherever the chunks end', (t) => {
  const input = Buffer.from('\xef\xbb\xbfone\r\n\r\n\n \n\xef\xbb\xbft\rwo\n\xff', 'latin1');
  const sizes = Array.from({ length: input.length }, (_, order) => order + 1);

  t.strictSame(
    sizes.map((size) => split(input, size)),
    sizes.map(() => ['1:one', '4: ', '5:\xef\xbb\xbft\rwo', '6:\xff']),
  );
  t.end();
});

test('a line may be as long as the limit, and a longer one is refused before it ends', (t) => {
  t.strictSame(split(Buffer.from('\ufeffabcd\r\n'), 1, 4), ['1:abcd']);
  t.throws(() => split(Buffer.from('a\nabcde\n'), 100, 4), /Line 2: It is over 4B/);
  t.throws(() => new LineSplitter(4, () => {}).push(Buffer.alloc(9)), /Line 1: It is over 4B/);
  t.end();
});

test('UTF-16 text is refused, but not bytes that merely begin like it', (t) => {
  t.throws(() => split(Buffer.from('\ufeffone\n', 'utf16le'), 1), /UTF-16/);
  t.throws(() => split(Buffer.from('\ufeffone\n', 'utf16le').swap16(), 100), /UTF-16/);
  t.throws(() => split(Buffer.from('\ufeffZé\r\nb\r\n', 'utf16le'), 100), /UTF-16/);
  t.throws(() => split(Buffer.from('\ufeffПривет\r\nмир\r\n', 'utf16le'), 100), /UTF-16/);
  t.throws(() => split(Buffer.from('a\nbc\n', 'utf16le'), 100), /-f UTF-16LE /);
  t.throws(() => split(Buffer.from('Привет\r\n', 'utf16le'), 1), /-f UTF-16LE /);
  t.throws(() => split(Buffer.from('José\r\n', 'utf16le').swap16(), 1), /-f UTF-16BE /);
  t.throws(() => split(Buffer.from('paid\n', 'utf16le').swap16(), 1), /-f UTF-16BE /);
  t.strictSame(split(Buffer.of(0xff, 0xfe, 0x41, 0x0a), 100), ['1:\xff\xfeA']);
  t.strictSame(split(Buffer.from('a\0b\0cd'), 100), ['1:a\0b\0cd']);
  t.end();
});

test('text whose lines end with CR alone is refused, and not taken for one line', (t) => {
  t.throws(() => split(Buffer.from('one\rtwo\r'), 3), /end with CR alone.*"tr '\\r' '\\n'"/);
  t.throws(() => split(Buffer.from('caf\xe9\rth\xe9\n', 'latin1'), 100), /end with CR alone/);
  t.throws(() => split(Buffer.from('one\r'.repeat(100)), 1000), /end with CR alone/, 'not for its length');
  t.strictSame(split(Buffer.from('a\r\nb\r'), 100), ['1:a', '2:b']);
  t.strictSame(split(Buffer.of(0x01, 0x0d, 0x41), 100), ['1:\x01\rA']);
  t.end();
});
