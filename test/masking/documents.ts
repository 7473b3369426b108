// Random documents, each as a pair: as it is sent, and byte for byte as it must be stored.

import * as fc from 'fast-check';
import { NAMES } from './samples.js';

/** Is in every sensitive value, and in nothing else. */
export const SECRET = '4111222233334444';

const same = (text) => ({ sent: text, stored: text });

/** Joins pairs, and text that is the same in both. */
function join(...parts) {
  const pairs = parts.flat(Infinity).map((part) => (typeof part === 'string' ? same(part) : part));

  return { sent: pairs.map(({ sent }) => sent).join(''), stored: pairs.map(({ stored }) => stored).join('') };
}

function separated(parts, separator) {
  return parts.map((part, place) => (place === 0 ? part : [separator, part]));
}

export function mapPair({ sent, stored }, change) {
  return { sent: change(sent), stored: change(stored) };
}

export function isListed(name) {
  return NAMES.some((listed) => listed.toUpperCase() === name.toUpperCase());
}

const listedName = fc
  .tuple(fc.constantFrom(...NAMES), fc.array(fc.boolean(), { minLength: 12, maxLength: 12 }))
  .map(([name, isUpper]) =>
    name.replaceAll(/./gu, (letter, at) => (isUpper[at] ? letter.toUpperCase() : letter)),
  );

const otherName = fc.constantFrom(
  'id',
  'discard',
  'cardholder',
  'gift-card',
  'card_id',
  'имя',
  '名前',
  'Größe',
);
const awkward = fc.constantFrom(
  ...'"\'\\/<>&;=:,{}[]()%+# \n\té😀'.match(/./gsu),
  'a',
  'b',
  '7',
  '\r\n',
  '%2',
);
const noise = fc.string({ unit: awkward, maxLength: 8 });
const secretText = fc.tuple(noise, noise).map(([before, after]) => before + SECRET + after);
const space = fc.constantFrom('', '', ' ', '\t', '\n  ', '\r\n    ');

export function escapeXml(text) {
  return text.replaceAll(
    /[&<>"']/g,
    (mark) => `&${{ '&': 'amp', '<': 'lt', '>': 'gt', '"': 'quot' }[mark] ?? 'apos'};`,
  );
}

function escapeEveryUnit(text) {
  return text.replaceAll(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

function jsonKey(names) {
  return fc
    .tuple(names, fc.boolean())
    .map(([name, isEscaped]) => `"${isEscaped ? escapeEveryUnit(name) : name}"`);
}

const jsonSecret = fc
  .oneof(
    fc.constant(Number(SECRET)),
    secretText,
    fc.tuple(fc.jsonValue({ maxDepth: 2 }), secretText),
    fc.record({ card: secretText, other: secretText }),
  )
  .map((value) => ({ sent: JSON.stringify(value), stored: '"***"' }));

export const jsonDocument = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.constantFrom('null', 'true', '-0', '1.50', '1E+400', '12345678901234567890123', '"a card"'),
    noise.map((text) => JSON.stringify(text)),
    tie('document'),
  ),
  member: fc.oneof(
    fc.tuple(space, jsonKey(listedName), space, fc.constant(':'), space, jsonSecret, space),
    fc.tuple(space, jsonKey(otherName), space, fc.constant(':'), space, tie('value'), space),
  ),
  document: fc.oneof(
    fc.array(tie('member'), { maxLength: 4 }).map((members) => join('{', separated(members, ','), '}')),
    fc
      .array(fc.tuple(space, tie('value')), { maxLength: 3 })
      .map((all) => join('[', separated(all, ','), ']')),
  ),
})).document;

function xmlName(names) {
  return fc.tuple(fc.constantFrom('', 'p:'), names).map(([prefix, name]) => prefix + name);
}

const listedXmlName = xmlName(listedName.filter((name) => !name.includes(' ')));

const xmlAttributes = fc
  .uniqueArray(
    fc.tuple(
      fc.oneof(
        fc.tuple(
          listedXmlName,
          secretText.map((text) => ({ sent: escapeXml(text), stored: '***' })),
        ),
        fc.tuple(xmlName(otherName), noise.map(escapeXml)),
      ),
      space,
      fc.constantFrom('"', "'"),
    ),
    { maxLength: 3, selector: ([[name]]) => name.replace('p:', '') },
  )
  .map((all) => all.map(([[name, value], gap, quote]) => [' ', gap, name, '=', quote, value, quote]));

const xmlSecret = secretText
  .chain((text) =>
    fc.constantFrom(
      escapeXml(text),
      `<![CDATA[</card>${text.replaceAll(']]>', '')}]]>`,
      `<card a="${SECRET}">${escapeXml(text)}</card><!-- </card> -->`,
    ),
  )
  .map((sent) => ({ sent, stored: '***' }));

function xmlElement(names, contents) {
  return fc.tuple(names, xmlAttributes, space, contents).map(([name, attributes, gap, content]) => {
    const areValue = content.stored === '***' && /^\s*(?:<card|$)/.test(content.sent);
    const hidden = attributes.map((parts) =>
      parts.with(-2, { sent: join(parts.at(-2)).sent, stored: '***' }),
    );

    return join('<', name, areValue ? hidden : attributes, gap, '>', content, '</', name, '>');
  });
}

export const xmlDocument = fc.letrec((tie) => ({
  node: fc.oneof(
    { maxDepth: 4 },
    noise.map(escapeXml),
    fc.constantFrom('<!-- a card -->', '<![CDATA[a <b> c]]>', '<empty/>', '\r\n  '),
    tie('element'),
  ),
  element: fc.oneof(
    xmlElement(listedXmlName, xmlSecret),
    xmlElement(xmlName(otherName), fc.array(tie('node'), { maxLength: 4 })),
  ),
})).element;

const formEncoder = fc.constantFrom(encodeURIComponent, (text) =>
  new URLSearchParams({ a: text }).toString().slice(2),
);

/** An apostrophe at the start may be taken for a quote, which masks more than the field. */
const formSecret = secretText.filter((text) => !text.startsWith("'"));

export const formDocument = fc
  .tuple(
    formEncoder,
    fc.array(fc.oneof(fc.tuple(listedName, formSecret), fc.tuple(otherName, noise)), { minLength: 2 }),
  )
  .map(([encode, fields]) => {
    const pairs = fields.map(([name, value]) => [
      `${encode(name)}=`,
      isListed(name) ? { sent: encode(value), stored: '***' } : encode(value),
    ]);

    return join(separated(pairs, '&'));
  });

/** Lines of `name=value` or `name: value`, as people type them. */
export const linesDocument = fc
  .tuple(
    fc.array(
      fc.oneof(
        listedName,
        otherName.filter((name) => name !== 'gift-card'),
      ),
      { minLength: 1 },
    ),
    fc.constantFrom('=', ' = ', ': ', ' : ', ':\t'),
    fc.constantFrom(SECRET, `12 ${SECRET} 34`, `a,b;c&d ${SECRET}`, `it is ${SECRET})`, `é ${SECRET}==`),
    fc.constantFrom('\n', '\r\n'),
  )
  .map(([names, separator, sent, lineEnd]) =>
    join(names.map((name) => [name, separator, isListed(name) ? { sent, stored: '***' } : 'a b', lineEnd])),
  );
