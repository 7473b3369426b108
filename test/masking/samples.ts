// Runs single values through the masker.

import { Masker } from '../../src/masking/masker.js';
import { mapBatch } from '../../src/record/decode.js';
import { scanBatch } from '../../src/record/scan.js';
import { encodeWithOurs } from '../record/wire-samples.js';

export const NAMES = [
  'card',
  'password',
  'card_number',
  'пароль',
  '密码',
  'şifre',
  'straße',
  'numéro',
  'κάρτα',
];

export const masker = new Masker(NAMES);

export function maskRecords(records, using = masker) {
  return mapBatch(using.mask(scanBatch(encodeWithOurs(records))).bytes, (fields) => ({ ...fields }));
}

export function mask(value, using = masker) {
  return maskRecords([{ value }], using)[0].value.toString();
}

/** In a case, `«text»` marks what must become `***`, and `«text→other»` what must become something else. */
export function checkCases(t, cases, using = masker) {
  for (const marked of cases) {
    const sent = marked.replaceAll(/«([^»→]*)[^»]*»/g, '$1');
    const stored = marked.replaceAll(/«[^»→]*(?:→([^»]*))?»/g, (_, other) => other ?? '***');

    t.strictSame([mask(sent, using), mask(stored, using)], [stored, stored], JSON.stringify(sent));
  }
}
