// FindCoordinator: the node that leads the partition of `__groups` that a group or a transactional id is in. The first
// request makes that topic. Version 4 asks for several at once, and has its answers in a list.

import { SECOND_MS } from '../../base/units.js';
import { throwIfAborted, withTimeout } from '../../base/wait.js';
import { isGroupName } from '../../broker/consumer-groups.js';
import { type Context, defineApi, type Parts } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf, Failure } from '../errors.js';
import { type Broker, brokersFor } from '../nodes.js';

const KeyType = { group: 0, transaction: 1 };
const TIMEOUT_MS = 5 * SECOND_MS;

export const FIND_COORDINATOR = defineApi({
  name: 'FindCoordinator',
  key: 10,
  versions: [0, 4],
  flexibleSince: 3,
  request: t.struct({
    key: t.upTo(3, t.string),
    keyType: t.since(1, t.int8),
    coordinatorKeys: t.since(4, t.array(t.string)),
  }),
  response: t.struct({
    throttleTimeMs: t.since(1, t.int32),
    errorCode: t.upTo(3, t.int16),
    errorMessage: t.since(1, t.upTo(3, t.nullableString)),
    nodeId: t.upTo(3, t.int32OrNone),
    host: t.upTo(3, t.string),
    port: t.upTo(3, t.int32OrNone),
    coordinators: t.since(
      4,
      t.rows({
        key: t.string,
        nodeId: t.int32OrNone,
        host: t.string,
        port: t.int32OrNone,
        errorCode: t.int16,
        errorMessage: t.nullableString,
      }),
    ),
  }),

  async serve(parts, request, context) {
    const coordinators = [];

    for (const key of context.version < 4 ? [request.key] : request.coordinatorKeys) {
      const found = whyNotKey(request.keyType, key) ?? (await find(parts, context, key));

      coordinators.push({ key, ...(found instanceof Failure ? errorOf(found) : found) });
    }

    return { ...coordinators[0], coordinators };
  },
});

function whyNotKey(type: number, key: string): Failure | undefined {
  if (type !== KeyType.group && type !== KeyType.transaction) {
    return new Failure('INVALID_REQUEST', 'Only groups and transactions have coordinators.');
  }

  if (isGroupName(key)) {
    return undefined;
  }

  return type === KeyType.group
    ? new Failure('INVALID_GROUP_ID', "A group's name has 1 to 1,024 bytes.")
    : new Failure('INVALID_REQUEST', 'A transactional id has 1 to 1,024 bytes.');
}

async function find(
  parts: Pick<Parts, 'clock' | 'groups' | 'leaders' | 'metadata' | 'reaches'>,
  { client }: Context,
  name: string,
): Promise<Broker | Failure> {
  try {
    const leader = await withTimeout(parts.clock, TIMEOUT_MS, [client.signal], async (signal) => {
      const target = await parts.groups.open(name, signal);

      return (await parts.leaders.of([target], signal)).get(target.group);
    });

    return (
      brokersFor(parts, client).find(({ nodeId }) => nodeId === leader?.node) ??
      new Failure('COORDINATOR_NOT_AVAILABLE')
    );
  } catch (error) {
    throwIfAborted(client.signal);

    return new Failure('COORDINATOR_NOT_AVAILABLE', Failure.of(error).errorMessage);
  }
}
