// Follows a topic from its end, by the node's server-sent events.
//
// EventSource is not used: it cannot send the header by which the session counts, nor stop amid a message of 8 MiB.

import { create } from '@bufbuild/protobuf';
import { base64Decode } from '@bufbuild/protobuf/wire';
import { KIB, SECOND_MS } from '../../base/units.js';
import { type ListedMessage, ListedMessageSchema } from '../../gen/towpath/v1/browse_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';

/** The node sends a comment every 15 seconds. */
const SILENCE_MS = 20 * SECOND_MS;

/** About 1,000 small messages, which is far more than anyone can read. */
const MAX_CHARACTERS_PER_SECOND = 256 * KIB;

export interface FollowRequest {
  readonly topic: string;
  readonly partition?: number | undefined;
  readonly tags?: readonly string[] | undefined;
}

/** A line of `consume --json`. */
interface MessageJson {
  readonly id: string;
  readonly partition: number;
  readonly offset: number;
  readonly appendTime: string;
  readonly timestamp: string | null;
  readonly key?: string | null;
  readonly keyBase64?: string;
  readonly value?: string | null;
  readonly valueBase64?: string;
  readonly headers: [string, string | { base64: string } | null][];
  readonly tags: string[];
  readonly onlyFor?: string;
  readonly origin?: { id: string; topic: string };
}

function bytesOf(text: string | null | undefined, base64?: string): Uint8Array | undefined {
  if (base64 !== undefined) {
    return base64Decode(base64);
  }

  return typeof text === 'string' ? new TextEncoder().encode(text) : undefined;
}

function listedOf(json: MessageJson): ListedMessage {
  const { id, partition, offset, appendTime, timestamp, tags, onlyFor, origin } = json;
  const value = bytesOf(json.value, json.valueBase64);
  const headers = json.headers.map(([name, data]) => ({
    name,
    value: typeof data === 'string' ? bytesOf(data) : bytesOf(null, data?.base64),
    isNull: data === null,
  }));

  return create(ListedMessageSchema, {
    id,
    partition,
    offset: BigInt(offset),
    appendTimeMs: BigInt(Date.parse(appendTime)),
    valueBytes: value?.length,
    record: {
      key: bytesOf(json.key, json.keyBase64),
      value,
      headers,
      tags,
      timestampMs: timestamp === null ? undefined : BigInt(Date.parse(timestamp)),
      onlyFor: DeliveryType[onlyFor?.toUpperCase() as keyof typeof DeliveryType],
      origin,
    },
  });
}

function urlOf({ topic, partition, tags = [] }: FollowRequest): string {
  const query = new URLSearchParams([['from', 'end'], ...tags.map((tag) => ['tag', tag])]);

  if (partition !== undefined) {
    query.set('partition', String(partition));
  }

  return `/v1/topics/${encodeURIComponent(topic)}/messages?${query}`;
}

/**
 * `onOpen` is awaited once the stream has its start. This resolves when the stream has ended, for whatever reason: also
 * when it is too fast or silent, or a partition has no leader. It is for the caller's next listing to say what is wrong.
 */
export async function follow(
  request: FollowRequest,
  signal: AbortSignal,
  { onOpen, onMessage }: { onOpen: () => Promise<void>; onMessage: (message: ListedMessage) => void },
): Promise<void> {
  const ended = new AbortController();
  let heardMs = performance.now();
  let characters = 0;
  let rest = '';

  const timer = setInterval(() => {
    characters = 0;

    if (performance.now() - heardMs > SILENCE_MS || document.hidden) {
      ended.abort();
    }
  }, SECOND_MS);

  try {
    const response = await fetch(urlOf(request), {
      headers: { accept: 'text/event-stream', 'towpath-page-origin': location.origin },
      signal: AbortSignal.any([signal, ended.signal]),
    }).catch(() => undefined);

    if (!response?.ok || response.body === null) {
      return;
    }

    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    const read = async (): Promise<string | undefined> => (await reader.read().catch(() => undefined))?.value;

    await onOpen();

    for (let text = await read(); text !== undefined; text = await read()) {
      heardMs = performance.now();
      characters += text.length;

      if (characters + rest.length > MAX_CHARACTERS_PER_SECOND) {
        return;
      }

      const events = (rest + text).split('\n\n');

      rest = events.pop() ?? '';

      for (const event of events) {
        if (event === ': stale') {
          return;
        }

        if (event.startsWith('data: ')) {
          onMessage(listedOf(JSON.parse(event.slice('data: '.length, event.indexOf('\n'))) as MessageJson));
        }
      }
    }
  } finally {
    clearInterval(timer);
    ended.abort();
  }
}
