// What taking, verifying and restoring a backup have in common.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import type { GenMessage } from '@bufbuild/protobuf/codegenv2';
import type { Client } from '../../client/index.js';
import {
  type Method,
  type MethodName,
  methods,
  type RequestOf,
  type ResponseOf,
} from '../../protocol/methods.js';

/** Each holds a page or two, which bounds the memory. */
export const PARTITIONS_AT_ONCE = 4;

export type Call = <Name extends MethodName>(
  name: Name,
  request: MessageInitShape<GenMessage<RequestOf<Name>>>,
  firstNode?: number,
) => Promise<ResponseOf<Name>>;

/** Each call rides out a failover, for as long as the client's timeout. */
export function callsOf(client: Client): Call {
  return <Name extends MethodName>(name: Name, request: object, firstNode?: number) => {
    const method = methods[name] as Method<unknown, ResponseOf<Name>>;

    return client.call(method, create(method.request.schema, { ...request }), undefined, firstNode);
  };
}

/** How far the work has come. */
export class Meter {
  private activity = 'Beginning';
  private done = 0;
  private total = 0;

  /** The total may be in any unit. */
  begin(activity: string, total: number): void {
    this.activity = activity;
    this.done = 0;
    this.total = total;
  }

  advance(amount: number): void {
    this.done += amount;
  }

  describe(): string {
    return `${this.activity}: ${Math.min(Math.floor((100 * this.done) / (this.total || 1)), 100)}%`;
  }
}

/** After a failure it begins no more, and rejects once those under way have ended. */
export async function inParallel<Item>(
  items: readonly Item[],
  atOnce: number,
  work: (item: Item, hasFailed: () => boolean) => Promise<void>,
): Promise<void> {
  const rest = items.values();
  const failures: unknown[] = [];
  const hasFailed = (): boolean => failures.length > 0;

  async function takeTurns(): Promise<void> {
    for (let next = rest.next(); !next.done && !hasFailed(); next = rest.next()) {
      await work(next.value, hasFailed).catch((error: unknown) => failures.push(error));
    }
  }

  await Promise.all(Array.from({ length: atOnce }, takeTurns));

  if (hasFailed()) {
    throw failures[0];
  }
}
