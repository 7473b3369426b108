import fc from 'fast-check';
import { test } from 'tap';
import { hexDump, layOutJson, layOutXml, textOf } from '../../src/console/data/payload.js';

const joined = (tokens) => tokens?.map(({ text }) => text).join('');

test('JSON keeps its digits, escapes, order and repeated names', async (t) => {
  t.equal(
    joined(layOutJson('{"2":12345678901234567890,"1":[1.10,1e400,-0],"1":"a  \\u0062\\"{","e":{ }}')),
    '{\n  "2": 12345678901234567890,\n  "1": [\n    1.10,\n    1e400,\n    -0\n  ],\n  "1": "a  \\u0062\\"{",\n  "e": {}\n}',
  );
});

test('any JSON is laid out as JSON.stringify would', async (t) => {
  fc.assert(
    fc.property(
      fc.jsonValue({ maxDepth: 6, stringUnit: 'binary' }),
      (value) => joined(layOutJson(JSON.stringify(value))) === JSON.stringify(value, undefined, 2),
    ),
  );
  t.pass();
});

test('deep nesting takes linear room', async (t) => {
  t.ok(joined(layOutJson('['.repeat(5000) + ']'.repeat(5000))).length < 1_000_000);
});

test('XML is broken only between tags, and its text is left as it is', async (t) => {
  t.equal(
    joined(
      layOutXml('<?xml version="1.0"?><a x="1>2"><b> two  &amp; </b><c></c><d/><e><![CDATA[<f>]]></e></a>'),
    ),
    '<?xml version="1.0"?>\n<a x="1>2">\n  <b> two  &amp; </b>\n  <c></c>\n  <d/>\n  <e><![CDATA[<f>]]></e>\n</a>',
  );
  t.equal(joined(layOutXml('<a>\n\t<b/><c/>\n</a>')), '<a>\n\t<b/><c/>\n</a>');
  t.strictSame(['<a>', '<a></a><', 'a<b/>', '<'.repeat(100_000)].map(layOutXml), Array(4).fill(undefined));
});

test('bytes are text only if they are UTF-8, and a byte order mark is kept', async (t) => {
  t.equal(textOf(Buffer.from('\ufeffé')), '\ufeffé');
  t.equal(textOf(Buffer.from([0x61, 0xc3])), undefined);
  t.equal(textOf(Buffer.from([0x61, 0xc3]), true), 'a');
  t.match(hexDump(Buffer.from([0x61, 0, 0xff])), /^00000000 {2}61 00 ff +a\.\.$/);
});
