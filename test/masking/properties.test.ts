// The masker, held against real parsers on random documents.

import { deepStrictEqual, equal, ok } from 'node:assert/strict';
import { inspect } from 'node:util';
import * as fc from 'fast-check';
import { XMLParser } from 'fast-xml-parser';
import { test } from 'tap';
import { holds } from '../record/wire-samples.js';
import {
  escapeXml,
  formDocument,
  isListed,
  jsonDocument,
  linesDocument,
  mapPair,
  SECRET,
  xmlDocument,
} from './documents.js';
import { mask } from './samples.js';

const RUNS = 500;

const xmlParser = new XMLParser({
  preserveOrder: true,
  ignoreAttributes: false,
  attributeNamePrefix: '',
  removeNSPrefix: true,
  parseTagValue: false,
  trimValues: false,
});

const anyDocument = fc.oneof(jsonDocument, xmlDocument, formDocument, linesDocument);

/** Each way to carry one text in another, and how a real parser gets it out again. */
const carrier = fc.constantFrom(
  { wrap: (body) => JSON.stringify({ body, id: 1 }), unwrap: (text) => JSON.parse(text).body },
  { wrap: (body) => `<m>${escapeXml(body)}</m>`, unwrap: (text) => xmlParser.parse(text)[0].m[0]['#text'] },
  { wrap: (body) => `<m b='${escapeXml(body)}'/>`, unwrap: (text) => xmlParser.parse(text)[0][':@'].b },
  {
    wrap: (body) => new URLSearchParams({ body, id: '1' }).toString(),
    unwrap: (text) => new URLSearchParams(text).get('body'),
  },
);

/** Checks the bytes, and that a second masking changes nothing. */
function masked({ sent, stored }) {
  const result = mask(sent);

  equal(result, stored);
  equal(mask(result), result);
  ok(!result.includes(SECRET));

  return result;
}

function hasValueInAttributes(node) {
  const name = Object.keys(node).find((key) => key !== ':@');
  const first = node[name].find((child) => child['#text']?.trim() !== '');

  return isListed(name) && first?.['#text'] === undefined;
}

function maskXmlTree(nodes) {
  return nodes.map((node) => {
    const entries = Object.entries(node).map(([name, content]) => {
      if (name === ':@') {
        const attributes = Object.entries(content).map(([key, value]) => [
          key,
          isListed(key) || hasValueInAttributes(node) ? '***' : value,
        ]);

        return [name, Object.fromEntries(attributes)];
      }

      return [
        name,
        name === '#text' ? content : isListed(name) ? [{ '#text': '***' }] : maskXmlTree(content),
      ];
    });

    return Object.fromEntries(entries);
  });
}

test('JSON parses to what was sent, with the listed fields replaced', async (t) => {
  const check = (document) => {
    const expected = JSON.parse(document.sent, (key, value) => (isListed(key) ? '***' : value));

    deepStrictEqual(JSON.parse(masked(document)), expected);
  };

  holds(t, [jsonDocument], check, RUNS);
});

test('XML parses to what was sent, with the listed fields replaced', async (t) => {
  const check = (document) => {
    deepStrictEqual(xmlParser.parse(masked(document), true), maskXmlTree(xmlParser.parse(document.sent)));
  };

  holds(t, [xmlDocument], check, RUNS);
});

test('a form parses to what was sent, with the listed fields replaced', async (t) => {
  const check = (document) => {
    const sent = [...new URLSearchParams(document.sent)];

    deepStrictEqual(
      [...new URLSearchParams(masked(document))],
      sent.map(([name, value]) => [name, isListed(name) ? '***' : value]),
    );
  };

  holds(t, [formDocument], check, RUNS);
});

test('a byte order mark and blank lines around a document change nothing', async (t) => {
  const edges = [fc.constantFrom('', '\ufeff', '\r\n', '\ufeff\n'), fc.constantFrom('', '\n', '\r\n\r\n')];
  const check = (document, before, after) => {
    masked(mapPair(document, (text) => before + text + after));
  };

  holds(t, [anyDocument, ...edges], check, RUNS);
});

test('documents are masked on log lines, whatever the other lines hold', async (t) => {
  const prefix = fc.constantFrom('', '[INFO] ', '10:00:01 WARN (main) got ', '<13>host app[7]: ', 'body=');
  const jsonObject = jsonDocument.filter(({ sent }) => sent.startsWith('{') && !sent.includes('\\\\"'));
  const lines = fc.array(fc.tuple(prefix, fc.oneof(jsonObject, xmlDocument)), {
    minLength: 1,
    maxLength: 3,
  });
  const check = (all) => {
    const textOf = (side) => all.map(([before, document]) => before + document[side]).join('\n');

    masked({ sent: textOf('sent'), stored: textOf('stored') });
  };

  holds(t, [lines], check, RUNS);
});

test('a document carried in others is masked, and every level still parses', async (t) => {
  const check = (document, carriers) => {
    const wrap = (text) => carriers.reduce((body, one) => one.wrap(body), text);
    const unwrap = (text) => carriers.reduceRight((body, one) => one.unwrap(body), text);
    const result = mask(wrap(document.sent));

    equal(unwrap(result), unwrap(wrap(document.stored)));
    equal(mask(result), result);
  };

  holds(t, [anyDocument, fc.array(carrier, { minLength: 1, maxLength: 4 })], check, RUNS);
});

test('a document that is cut short is masked, and never leaks', async (t) => {
  const check = ({ sent }, length) => {
    ok(!mask(sent.slice(0, length % (sent.length + 1))).includes(SECRET));
  };

  holds(t, [anyDocument, fc.nat()], check, RUNS);
});

test('a document never leaks, however loggers have quoted, escaped and coloured it', async (t) => {
  const hex = (mark) => mark.charCodeAt(0).toString(16).padStart(2, '0');
  const bytesOf = (text) => Buffer.from(text).toString('latin1');
  const logger = fc.constantFrom(
    (text) => `level=info msg=${JSON.stringify(text)} user=bob`,
    (text) => inspect({ text }, { colors: true, breakLength: 20, maxStringLength: null }),
    (text) => `"POST /" 200 "${bytesOf(text).replaceAll(/["\\]|[^ -~]/g, (mark) => `\\x${hex(mark)}`)}"`,
    (text) => `got ${encodeURIComponent(text)} from 10.0.0.1`,
    (text) => `got ${escapeXml(text)}`,
    (text) => JSON.stringify({ text }),
  );
  const check = ({ sent }, loggers) => {
    ok(!mask(loggers.reduce((text, log) => log(text), sent)).includes(SECRET));
  };

  holds(t, [anyDocument, fc.array(logger, { minLength: 1, maxLength: 3 })], check, 2 * RUNS);
});
