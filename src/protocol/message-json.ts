// How messages are spelled in JSON, by the CLI and over HTTP. Bytes are text if they are UTF-8, and else base64 under
// a name that says so.

import { isUtf8 } from 'node:buffer';
import type { RawDeliveredBatch } from '../gen/towpath/internal/v1/raw_pb.js';
import type { Header, RecordFields, Routing } from '../record/decode.js';
import { NULL_HEADER_VALUE } from '../record/format.js';

export interface PlainMessage extends Routing {
  readonly id: string;
  readonly topic: string;
  readonly partition: number;
  readonly offset: number;
  readonly appendTime: Date;
  readonly timestamp: Date | undefined;
  readonly key: Buffer | undefined;
  readonly value: Buffer | undefined;
  readonly headers: readonly Header[];
  readonly tags: readonly string[];
}

/** Makes a message of the record at a place in the batch. */
export function messageMakerOf(
  batch: RawDeliveredBatch,
): (fields: RecordFields, place: number) => PlainMessage {
  const { topic, partition, offsets, idPrefix } = batch;
  const baseOffset = Number(batch.baseOffset);
  const appendTime = new Date(Number(batch.appendTimeMs));

  return ({ key, value, headers, tags, timestampMs, routing }, place) => {
    const offset = offsets.length > 0 ? Number(offsets[place]) : baseOffset + place;
    const timestamp = timestampMs === undefined ? undefined : new Date(timestampMs);
    const id = idPrefix + offset;

    return { id, topic, partition, offset, appendTime, timestamp, key, value, headers, tags, ...routing };
  };
}

/** As in `{ key: 'o-17' }`, `{ key: null }` and `{ keyBase64: '/w==' }`. */
export function dataToJson(name: 'key' | 'value', data: Buffer | undefined): object {
  return data === undefined || isUtf8(data)
    ? { [name]: data?.toString() ?? null }
    : { [`${name}Base64`]: data.toString('base64') };
}

export function headersToJson(headers: readonly Header[]): unknown[] {
  return headers.map(([name, data]) => [
    name,
    data === NULL_HEADER_VALUE ? null : isUtf8(data) ? data.toString() : { base64: data.toString('base64') },
  ]);
}

/** `dataToJson` as text, since `consume` cannot afford an object for each key and value. */
function dataMember(name: 'key' | 'value', data: Buffer | undefined): string {
  if (data === undefined) {
    return `"${name}":null`;
  }

  return isUtf8(data)
    ? `"${name}":${JSON.stringify(data.toString())}`
    : `"${name}Base64":"${data.toString('base64')}"`;
}

/** The messages of a batch share their append time, and spelling a date is the dearest part of a line. */
const spelledTimes = new WeakMap<Date, string>();

function spellTime(time: Date): string {
  let spelling = spelledTimes.get(time);

  if (spelling === undefined) {
    spelling = time.toISOString();
    spelledTimes.set(time, spelling);
  }

  return spelling;
}

/** One line of `consume --json`, without its ending. */
export function messageToJson(message: PlainMessage): string {
  const { id, topic, partition, offset, appendTime, timestamp, key, value, tags, onlyFor, origin } = message;
  const headers = headersToJson(message.headers);

  return (
    `{"id":${JSON.stringify(id)},"topic":${JSON.stringify(topic)},"partition":${partition},"offset":${offset},` +
    `"appendTime":"${spellTime(appendTime)}","timestamp":${JSON.stringify(timestamp ?? null)},` +
    `${dataMember('key', key)},${dataMember('value', value)},` +
    `"headers":${JSON.stringify(headers)},"tags":${JSON.stringify(tags)}` +
    (onlyFor === undefined ? '' : `,"onlyFor":"${onlyFor}"`) +
    (origin === undefined ? '}' : `,"origin":${JSON.stringify(origin)}}`)
  );
}

export function deadLetterToJson(
  letter: PlainMessage & { attempts: number; lastError: string; deadTime: Date },
): string {
  const { attempts, lastError, deadTime } = letter;

  return `${messageToJson(letter).slice(0, -1)},${JSON.stringify({ attempts, lastError, deadTime }).slice(1)}`;
}
