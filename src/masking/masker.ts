// Replaces the values of a topic's sensitive fields in a batch, before it is appended. The batch is written anew from
// the fields that we know, so that nothing rides along in any other.

import { isUtf8 } from 'node:buffer';
import { create, toBinary } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { RecordSchema } from '../gen/towpath/v1/record_pb.js';
import { mapBatch, type RecordFields } from '../record/decode.js';
import { BatchWriter, type HeaderInput, MeasuredRecord } from '../record/encode.js';
import { NULL_HEADER_VALUE } from '../record/format.js';
import { scanBatch, type ScannedBatch } from '../record/scan.js';
import { holdsLabel } from './labels.js';
import { Layer, MASK } from './layer.js';
import { joinScopes, Names, type Scope } from './names.js';
import { type Refusal, REFUSALS } from './refusals.js';
import { scanText } from './text.js';

/** Protobuf and UTF-16 can be valid UTF-8. Text has none of these; it may have colour codes and separators. */
// oxlint-disable-next-line no-control-regex
const BINARY_CONTROL = /[\x00-\x08\x0e-\x19]/;

type Masked = Buffer | string | Refusal;

export class Masker {
  private readonly names: Names;

  /** Compiles the names, so keep one for as long as they stay the same. None may be empty. */
  constructor(names: readonly string[]) {
    this.names = new Names(names);
  }

  /** A mask can be longer than what it hides, so sizes must be checked on the result. */
  mask({ bytes }: Pick<ScannedBatch, 'bytes'>): ScannedBatch {
    const writer = new BatchWriter(bytes.length);
    const refusedRecords: number[] = [];
    let firstFault: string | undefined;

    mapBatch(bytes, (fields, place) => {
      const masked = this.maskRecord(fields);

      if (typeof masked === 'string') {
        firstFault ??= masked;
        refusedRecords.push(place);
      } else {
        writer.add(masked);
      }
    });

    // The message names no place, since each hop counts the records in its own way and corrects only `refusedRecords`.
    if (firstFault !== undefined) {
      throw new TowpathError(
        'UNINSPECTABLE_VALUE',
        `The topic has sensitive fields, and a record cannot be inspected for them: ${firstFault}`,
        { refusedRecords },
      );
    }

    return scanBatch(writer.finish());
  }

  /** For a short text that is stored beside records, such as an error. What cannot be inspected is masked whole. */
  maskText(text: string): string {
    const masked = this.maskedText(text, this.names.top) ?? text;

    return typeof masked === 'string' ? masked : MASK;
  }

  /** Or says what is wrong with it. Even a header's name is content, so a header goes by its place. */
  private maskRecord(fields: RecordFields): MeasuredRecord | string {
    const { key, tags, timestampMs: timestamp, routing } = fields;
    const value = fields.value && this.maskValue(fields.value, this.names.top);
    const headers: HeaderInput[] = [];

    if (isRefusal(value)) {
      return `its value ${value.cause}. ${value.fix}`;
    }

    for (const [name, content] of fields.headers) {
      const masked = content === NULL_HEADER_VALUE ? content : this.maskHeader(name, content);

      if (isRefusal(masked)) {
        return `the value of its header ${headers.length} ${masked.cause}. ${masked.fix}`;
      }

      headers.push([name, masked]);
    }

    const origin =
      routing?.origin && toBinary(RecordSchema, create(RecordSchema, { origin: routing.origin }));

    return new MeasuredRecord({ key, value, headers, tags, timestamp, onlyFor: routing?.onlyFor }, origin);
  }

  /** Headers often carry a few raw bytes, such as a trace id, so those pass unless they hold a listed name. */
  private maskHeader(name: string, bytes: Buffer): Masked {
    const { names } = this;
    const scope = names.enter(names.top, name);
    const masked = scope === undefined ? MASK : this.maskValue(bytes, joinScopes(scope, names.top));

    if (masked !== REFUSALS.binary) {
      return masked;
    }

    // Node reads UTF-16 in one byte order only.
    const swapped = Buffer.from(bytes.subarray(0, bytes.length - (bytes.length % 2))).swap16();
    const readings = [bytes.toString(), bytes.toString('utf16le'), swapped.toString('utf16le')];

    return readings.some((reading) => holdsLabel(reading, names)) ? masked : bytes;
  }

  private maskValue(bytes: Buffer, scope: Scope): Masked {
    const text = bytes.toString();

    // Decoding marks every fault with U+FFFD, so that most values need no second pass.
    const isBinary = BINARY_CONTROL.test(text) || (text.includes('\ufffd') && !isUtf8(bytes));

    return isBinary ? REFUSALS.binary : (this.maskedText(text, scope) ?? bytes);
  }

  /** Nothing if there is nothing to mask. */
  private maskedText(text: string, scope: Scope): string | Refusal | undefined {
    const layer = new Layer(text, this.names, scanText, scope);
    let masked = '';
    let position = 0;

    for (const { start, end, replacement } of layer.inspect()) {
      masked += text.slice(position, start) + replacement;
      position = end;
    }

    return layer.refusal ?? (masked === '' ? undefined : masked + text.slice(position));
  }
}

function isRefusal(masked: Masked | undefined): masked is Refusal {
  return typeof masked === 'object' && 'cause' in masked;
}
