// What a receiver gets for a message, in each of the three formats.

import { isUtf8 } from 'node:buffer';
import { createHash } from 'node:crypto';
import XmlBuilder from 'fast-xml-builder';
import { PushFormat } from '../gen/towpath/v1/subscription_pb.js';
import { keyText, mediaTypeText, tagsText } from './header-text.js';

export interface PushMessage {
  readonly id: string;
  readonly topic: string;
  readonly topicOwner: string;
  readonly subscriptionName: string;
  readonly subscriber: string;
  readonly attempt: number;
  readonly appendTimeMs: number;
  readonly key: Buffer | undefined;
  readonly value: Buffer | undefined;
  readonly headers: readonly (readonly [string, Buffer])[];

  /** The record's tags. Only the first ones, if there are more than a header could hold. */
  readonly tags: readonly string[];

  /** The whole record, still encoded, with all of its tags. */
  readonly record: Uint8Array;

  /** The subscription's filter tag. Empty if it has none. */
  readonly filterTag: string;
}

export interface Envelope {
  readonly headers: Record<string, string>;
  readonly body: Uint8Array;
}

const NO_BYTES = Buffer.alloc(0);

const XML_DECLARATION = '<?xml version="1.0" encoding="utf-8"?>';
const XML_NAMESPACE = 'http://mns.aliyuncs.com/doc/v1/';

/** XML 1.0 has no way to write these characters, not even as references. */
const BEYOND_XML = /[^\t\n\r -\uD7FF\uE000-\uFFFD\u{10000}-\u{10FFFF}]/gu;

const xmlBuilder = new XmlBuilder({ ignoreAttributes: false });

/** Any format but JSON and XML is the default one. */
export function envelopeOf(message: PushMessage, format: PushFormat): Envelope {
  const value = message.value ?? NO_BYTES;

  if (format === PushFormat.JSON) {
    const json = JSON.stringify(fieldsOf(message, value, isUtf8(value) ? value.toString() : undefined));

    return { headers: headersOf(message, 'application/json; charset=utf-8'), body: Buffer.from(json) };
  }

  if (format === PushFormat.XML) {
    return {
      headers: headersOf(message, 'application/xml; charset=utf-8'),
      body: Buffer.from(xmlOf(message, value)),
    };
  }

  return { headers: headersOf(message, mediaTypeOf(message, value)), body: value };
}

/** `text` is the value, if the format can carry it. A byte order mark is part of it, as the MD5 covers it. */
function fieldsOf(message: PushMessage, value: Buffer, text: string | undefined): Record<string, string> {
  const tag = message.filterTag || message.tags[0];

  return {
    TopicOwner: message.topicOwner,
    TopicName: message.topic,
    Subscriber: message.subscriber,
    SubscriptionName: message.subscriptionName,
    MessageId: message.id,
    Message: text ?? value.toString('base64'),
    ...(text === undefined && { MessageEncoding: 'base64' }),
    MessageMD5: createHash('md5').update(value).digest('hex').toUpperCase(),
    ...(tag !== undefined && { MessageTag: tag }),
    PublishTime: String(message.appendTimeMs),
  };
}

function xmlOf(message: PushMessage, value: Buffer): string {
  const text = isUtf8(value) ? value.toString() : undefined;
  const fields = fieldsOf(message, value, text?.search(BEYOND_XML) === -1 ? text : undefined);
  const xml = xmlBuilder.build({ Notification: { '@_xmlns': XML_NAMESPACE, ...fields } });

  // A parser would turn a bare CR into LF. A tag has no base64 form here, but its header is exact.
  return XML_DECLARATION + xml.replaceAll('\r', '&#13;').replace(BEYOND_XML, '\uFFFD');
}

function mediaTypeOf({ headers }: PushMessage, value: Buffer): string {
  const own = headers.find(([name]) => name.toLowerCase() === 'content-type')?.[1];

  return (
    (own && mediaTypeText(own)) ?? (isUtf8(value) ? 'text/plain; charset=utf-8' : 'application/octet-stream')
  );
}

function headersOf(message: PushMessage, contentType: string): Record<string, string> {
  const key = message.key && keyText(message.key);
  const tags = message.tags.length > 0 ? tagsText(message.tags) : undefined;
  const headers: Record<string, string> = {
    'content-type': contentType,
    'towpath-message-id': message.id,
    'towpath-topic': message.topic,
    'towpath-subscription': message.subscriptionName,
    'towpath-attempt': String(message.attempt),
    'towpath-publish-time': String(message.appendTimeMs),
  };

  if (tags?.text) {
    headers['towpath-tags'] = tags.text;
  }

  if (key !== undefined) {
    headers['towpath-key'] = key.text;
  }

  if (key?.isWhole === false) {
    headers['towpath-key-truncated'] = 'true';
  }

  if (tags?.isWhole === false) {
    headers['towpath-tags-truncated'] = 'true';
  }

  return headers;
}
