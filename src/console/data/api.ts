// The public API as Connect JSON: `api.admin.getTopic({ name }, { signal })`. A failure is a `TowpathError`.

import {
  create,
  type DescMethod,
  type DescService,
  fromJson,
  type JsonValue,
  type MessageInitShape,
  type MessageShape,
  toJsonString,
} from '@bufbuild/protobuf';
import { base64Encode } from '@bufbuild/protobuf/wire';
import { type Outcome, type Reason, TowpathError } from '../../base/error.js';
import { AccessService } from '../../gen/towpath/v1/access_pb.js';
import { AdminService } from '../../gen/towpath/v1/admin_pb.js';
import { BrokerService } from '../../gen/towpath/v1/broker_pb.js';
import { Store } from './store.js';

const DEFAULT_TIMEOUT_MS = 20_000;

/** How much longer than its deadline a call waits for a node that has gone silent. */
const GRACE_MS = 3000;

export interface CallOptions {
  readonly signal?: AbortSignal | undefined;

  /** Default: 20 seconds. */
  readonly timeoutMs?: number;

  /** `NAME:PASSWORD`, for a call that takes more than a session. Default: the session's cookie. */
  readonly token?: string;
}

/** `ended` is `closed`, without the user having asked for it. */
export const session = new Store<'unknown' | 'open' | 'closed' | 'ended'>('unknown');

function errorOf(status: number, body: unknown): TowpathError {
  const { reason, message, outcome } = (body ?? {}) as {
    reason?: Reason;
    message?: string;
    outcome?: Outcome;
  };

  return reason === undefined || message === undefined
    ? new TowpathError(
        'UNAVAILABLE',
        `The answer, with status ${status}, is not the node's. Check any proxy.`,
        {
          outcome: 'unknown',
        },
      )
    : new TowpathError(reason, message, { outcome });
}

export async function post(path: string, body: string, options: CallOptions = {}): Promise<JsonValue> {
  const { signal, token, timeoutMs = DEFAULT_TIMEOUT_MS } = options;
  const response = await fetch(path, {
    method: 'POST',
    body,
    signal: AbortSignal.any([AbortSignal.timeout(timeoutMs + GRACE_MS), ...(signal ? [signal] : [])]),
    headers: {
      'content-type': 'application/json',
      'connect-timeout-ms': String(timeoutMs),
      ...(token !== undefined && { authorization: `Basic ${base64Encode(new TextEncoder().encode(token))}` }),
    },
  }).catch((cause: unknown) => {
    const message = `The node at ${location.host} does not answer. Check that it runs, or open another node's console.`;

    throw new TowpathError('UNAVAILABLE', message, { cause, outcome: 'unknown' });
  });
  const answer = (await response.json().catch(() => undefined)) as JsonValue | undefined;

  if (response.ok && answer !== undefined) {
    return answer;
  }

  const error = errorOf(response.status, answer);

  if (response.status !== 401 || token !== undefined) {
    throw error;
  }

  if (session.value === 'open') {
    session.set('ended');
  }

  // The node's own words are for a program that holds a token.
  throw new TowpathError(error.reason, 'That was refused, because you were no longer signed in.', {
    outcome: error.outcome,
  });
}

type Client<Service extends DescService> = {
  readonly [Name in keyof Service['method']]: (
    request: MessageInitShape<Service['method'][Name]['input']>,
    options?: CallOptions,
  ) => Promise<MessageShape<Service['method'][Name]['output']>>;
};

function clientOf<Service extends DescService>(service: Service): Client<Service> {
  const callOf =
    ({ name, input, output }: DescMethod) =>
    async (request: MessageInitShape<typeof input>, options?: CallOptions) => {
      const answer = await post(
        `/${service.typeName}/${name}`,
        toJsonString(input, create(input, request)),
        options,
      );

      // A page that was left open may outlive an upgrade of its node.
      return fromJson(output, answer, { ignoreUnknownFields: true });
    };

  return Object.fromEntries(
    service.methods.map((method) => [method.localName, callOf(method)]),
  ) as unknown as Client<Service>;
}

export const api = {
  admin: clientOf(AdminService),
  access: clientOf(AccessService),
  broker: clientOf(BrokerService),
};

/** Every item of a paged list. */
export async function listAll<Page extends { nextPageToken: string }, Item>(
  load: (pageToken: string) => Promise<Page>,
  itemsOf: (page: Page) => readonly Item[],
): Promise<Item[]> {
  const items: Item[] = [];
  let pageToken = '';

  do {
    const page = await load(pageToken);

    items.push(...itemsOf(page));
    pageToken = page.nextPageToken;
  } while (pageToken !== '');

  return items;
}
