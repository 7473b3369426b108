// The admin calls for dead letters.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { groupIdOf } from '../../base/ids.js';
import { retry } from '../../base/retry.js';
import type { Clock } from '../../env/clock.js';
import {
  type RawListDeadLettersResponse,
  RawListDeadLettersResponseSchema,
} from '../../gen/towpath/internal/v1/raw_pb.js';
import { SiftAction, type SiftResponse } from '../../gen/towpath/internal/v1/window_pb.js';
import type { DeadLetterFilter, ListDeadLettersRequest } from '../../gen/towpath/v1/subscription_pb.js';
import type { Metadata } from '../../metadata/metadata.js';
import { LETTERS_PARTITION } from '../../metadata/subscriptions/subscription-info.js';
import type { AtWindow } from '../../subscription/window-calls.js';
import type { Context } from '../rpc/handler.js';
import { badPageToken, MAX_PAGE_SIZE, pageSizeOf } from './paging.js';

/** A list that finds nothing in this many steps returns an empty page, so that no call runs long. */
const MAX_STEPS_PER_PAGE = 64;

interface Selection {
  readonly topic: string;
  readonly name: string;
  readonly filter?: DeadLetterFilter | undefined;
}

export class DeadLetterAdmin {
  constructor(
    private readonly clock: Clock,
    private readonly metadata: Metadata,
    private readonly atWindow: AtWindow,
  ) {}

  async list(
    request: ListDeadLettersRequest,
    { caller: { permit }, signal }: Context,
  ): Promise<RawListDeadLettersResponse> {
    if (!/^\d{0,15}$/.test(request.pageToken)) {
      throw badPageToken(request.pageToken);
    }

    const plan = {
      action: SiftAction.LIST,
      offset: BigInt(request.pageToken),
      maxLetters: pageSizeOf(request),
    };
    let stepCount = 0;

    for await (const { letters, nextOffset, endOffset } of this.steps(request, plan, signal)) {
      const deadLetters = letters.filter(
        ({ topic, record }) => permit.whyNotReadRecord(topic, record) === undefined,
      );

      if (deadLetters.length > 0 || ++stepCount === MAX_STEPS_PER_PAGE) {
        const nextPageToken = nextOffset < endOffset ? String(nextOffset) : '';

        return create(RawListDeadLettersResponseSchema, { deadLetters, nextPageToken });
      }
    }

    return create(RawListDeadLettersResponseSchema);
  }

  /** Returns how many letters it took. If it fails, those that it had taken stay so, and the same call takes the rest. */
  async clear(
    selection: Selection,
    action: SiftAction.REDRIVE | SiftAction.PURGE,
    signal: AbortSignal,
  ): Promise<bigint> {
    let total = 0;

    try {
      for await (const { count } of this.steps(
        selection,
        { action, offset: 0n, maxLetters: 10 * MAX_PAGE_SIZE },
        signal,
      )) {
        total += count;
      }
    } catch (error) {
      throw total > 0 ? TowpathError.from(error).withOutcome('unknown') : error;
    }

    return BigInt(total);
  }

  /** Goes up to the end that the letters had at the first step, as a redriven one may soon be back. */
  private async *steps(
    { filter, ...names }: Selection,
    plan: { readonly action: SiftAction; readonly offset: bigint; readonly maxLetters: number },
    signal: AbortSignal,
  ): AsyncGenerator<SiftResponse> {
    const { clock, metadata, atWindow } = this;
    const { subscription, isStale } = await metadata.subscription(names, signal);
    const topic = metadata.state.deadLettersOf(subscription);
    let last: SiftResponse | undefined;

    if (topic === undefined && isStale) {
      throw metadata.group.notLeading();
    }

    while (topic !== undefined && (last === undefined || last.nextOffset < last.endOffset)) {
      const request = {
        ...plan,
        filter,
        offset: last?.nextOffset ?? plan.offset,
        endOffset: last?.endOffset,
      };

      last = await retry(clock, signal, () =>
        atWindow(
          metadata.state.latestOfSubscription(subscription).id,
          groupIdOf(topic.id, LETTERS_PARTITION),
          (calls, window) => calls.sift({ ...request, window }, signal),
        ),
      );

      yield last;
    }
  }
}
