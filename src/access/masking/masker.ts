// Replaces the values of a topic's sensitive fields in a batch, before it is appended.

import { TowpathError } from '../../base/error.js';
import { mapBatch, type RecordFields } from '../../record/decode.js';
import type { HeaderInput, RecordInput } from '../../record/encode.js';
import { scanBatch, type ScannedBatch } from '../../record/scan.js';
import { MASK } from './layer.js';
import { joinScopes, Names } from './names.js';
import type { Refusal } from './refusals.js';
import { BatchRewriter } from './rewrite.js';
import { isRefusal, maskedText, maskHeaderValue, maskValue } from './value.js';

interface RecordRefusal {
  /** Which value it was, in words. Even a header's name is content, so it goes by its place. */
  readonly subject: string;
  readonly refusal: Refusal;
}

export class Masker {
  private readonly names: Names;

  /** Compiles the names, so keep one for as long as they stay the same. None may be empty. */
  constructor(names: readonly string[]) {
    this.names = new Names(names);
  }

  /** A mask can be longer than what it hides, so sizes must be checked on the result. */
  mask(batch: Pick<ScannedBatch, 'bytes'>): ScannedBatch {
    const rewriter = new BatchRewriter(batch.bytes.length);
    const refusedRecords: number[] = [];
    let first: RecordRefusal | undefined;

    mapBatch(batch.bytes, (fields, place) => {
      const masked = this.maskRecord(fields);

      if ('refusal' in masked) {
        first ??= masked;
        refusedRecords.push(place);
      } else if (first === undefined) {
        rewriter.add(masked, fields.routing?.origin);
      }
    });

    if (first !== undefined) {
      throw uninspectable(first, refusedRecords);
    }

    return scanBatch(rewriter.finish());
  }

  /** For a short text that is stored beside records, such as an error. What cannot be inspected is masked whole. */
  maskText(text: string): string {
    const masked = maskedText(text, this.names, this.names.top) ?? text;

    return typeof masked === 'string' ? masked : MASK;
  }

  private maskRecord(fields: RecordFields): RecordInput | RecordRefusal {
    const { names } = this;
    const value = fields.value && maskValue(fields.value, names);
    const headers: HeaderInput[] = [];

    if (value !== undefined && isRefusal(value)) {
      return { subject: 'its value', refusal: value };
    }

    for (const [name, content] of fields.headers) {
      const scope = names.enter(names.top, name);
      const masked =
        scope === undefined ? MASK : maskHeaderValue(content, names, joinScopes(scope, names.top));

      if (isRefusal(masked)) {
        return { subject: `the value of its header ${headers.length}`, refusal: masked };
      }

      headers.push([name, masked]);
    }

    const { key, tags, timestampMs: timestamp, routing } = fields;

    return { key, value, headers, tags, timestamp, onlyFor: routing?.onlyFor };
  }
}

function uninspectable({ subject, refusal }: RecordRefusal, refusedRecords: number[]): TowpathError {
  const count = refusedRecords.length > 1 ? ` In all, ${refusedRecords.length} records were refused.` : '';

  return new TowpathError(
    'UNINSPECTABLE_VALUE',
    `The topic has sensitive fields, and record ${refusedRecords[0]} of the batch cannot be inspected for them: ` +
      `${subject} ${refusal.cause}. ${refusal.fix}${count}`,
    { refusedRecords },
  );
}
