// The live tail: the newest page of a topic, with each message that the node streams after it.
//
// Whenever the stream ends, the tail pauses and begins again at the newest page. So however fast the topic is, the page
// holds and the node sends a bounded amount. A tab out of view keeps no stream, as a browser has six connections to a node.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { useEffect, useState } from 'preact/hooks';
import { TowpathError } from '../../base/error.js';
import {
  type ListedMessage,
  type ListMessagesRequest,
  ListMessagesRequestSchema,
  type ListMessagesResponse,
} from '../../gen/towpath/v1/browse_pb.js';
import { api } from '../data/api.js';
import { type Data, isFinal } from '../data/use-data.js';
import { follow } from './follow.js';

const DRAW_DELAY_MS = 100;
const PAUSE_MS = 1000;

/** Each search by key or tag may read many megabytes. */
const SEARCH_PAUSE_MS = 3000;

interface Shown {
  readonly value?: ListMessagesResponse | undefined;
  readonly error?: TowpathError;
}

function hasKey({ record }: ListedMessage, key: Uint8Array): boolean {
  return record?.key?.length === key.length && record.key.every((byte, place) => byte === key[place]);
}

/** The stream begins before the page is listed, so both may have a message. */
function withMessage(page: ListMessagesResponse, message: ListedMessage, size: number): ListMessagesResponse {
  if (page.messages.some(({ id }) => id === message.id)) {
    return page;
  }

  const isOlder = ({ appendTimeMs, partition, offset }: ListedMessage): boolean =>
    appendTimeMs === message.appendTimeMs
      ? partition === message.partition && offset < message.offset
      : appendTimeMs < message.appendTimeMs;
  const place = page.messages.findIndex(isOlder);
  const messages = [...page.messages];

  messages.splice(place < 0 ? messages.length : place, 0, message);

  return { ...page, messages: messages.slice(0, size) };
}

async function keepFollowing(
  request: ListMessagesRequest,
  signal: AbortSignal,
  show: (shown: Shown) => void,
): Promise<void> {
  const { key, tags, pageSize } = request;
  let page: ListMessagesResponse | undefined;
  let drawTimer: number | undefined;

  const draw = (): void => {
    clearTimeout(drawTimer);
    drawTimer = undefined;
    show({ value: page });
  };

  const list = async (): Promise<void> => {
    page = await api.admin.listMessages(request, { signal });
    draw();
  };

  const onMessage = (message: ListedMessage): void => {
    if (page !== undefined && (key === undefined || hasKey(message, key))) {
      page = withMessage(page, message, pageSize);
      drawTimer ??= setTimeout(draw, DRAW_DELAY_MS);
    }
  };

  while (!signal.aborted) {
    try {
      if (page === undefined || !document.hidden) {
        await list();
      }

      // A stream needs every partition, while a listing shows those that it can.
      if (page?.missingPartitions.length === 0 && !page.stale && !document.hidden) {
        await follow(request, signal, { onOpen: list, onMessage });
      }
    } catch (thrown) {
      const error = TowpathError.from(thrown);

      if (isFinal(error)) {
        return show({ error });
      }

      show({ value: page, error });
    }

    await new Promise((resolve) => setTimeout(resolve, key || tags.length > 0 ? SEARCH_PAUSE_MS : PAUSE_MS));
  }
}

/** It begins anew whenever `view` changes, and does nothing without a request. */
export function useTail(
  request: MessageInitShape<typeof ListMessagesRequestSchema> | undefined,
  view: string,
): Data<ListMessagesResponse> {
  const [shown, setShown] = useState<Shown & { view: string }>();
  const [reloadCount, setReloadCount] = useState(0);

  useEffect(() => {
    const stopped = new AbortController();

    if (request !== undefined) {
      void keepFollowing(create(ListMessagesRequestSchema, request), stopped.signal, (next) => {
        if (!stopped.signal.aborted) {
          setShown({ ...next, view });
        }
      });
    }

    return () => stopped.abort();
  }, [view, reloadCount]);

  const { value, error } = shown?.view === view ? shown : {};

  return { value, error, reload: async () => setReloadCount((count) => count + 1) };
}
