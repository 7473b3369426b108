// Takes a change to the metadata leader, through any failover, and waits until this node has seen it.

import { TowpathError } from '../base/error.js';
import { randomId } from '../base/ids.js';
import { retry } from '../base/retry.js';
import type { Env } from '../env/env.js';
import type { ChangeRequest, ChangeResponse } from '../gen/towpath/internal/v1/peer_pb.js';
import type { Metadata } from '../metadata/metadata.js';
import type { PeerCalls } from '../peer/calls.js';

const MAX_REQUEST_ID_LENGTH = 64;

/** Empty for a node's own changes, which are harmless to repeat and would push clients' requests out of memory. */
function subjectOf(change: ChangeRequest['change']): string {
  if (change.case === 'subscription') {
    const { case: action, value } = change.value.request;

    return `${action} ${value?.topic} ${value?.name}`;
  }

  return typeof change.value === 'object' && 'name' in change.value ? change.value.name : '';
}

export class MetadataChanges {
  constructor(
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly metadata: Metadata,
    private readonly calls: PeerCalls,
  ) {}

  /** With the same request id, a change that is asked for again is not made again. */
  async make(
    change: ChangeRequest['change'],
    signal: AbortSignal,
    clientRequestId = '',
  ): Promise<ChangeResponse> {
    const { group } = this.metadata;

    if (clientRequestId.length > MAX_REQUEST_ID_LENGTH) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `request_id can have at most ${MAX_REQUEST_ID_LENGTH} characters.`,
      );
    }

    // An id that a client uses again for something else is no retry.
    const subject = subjectOf(change);
    const requestId = subject && `${change.case} ${subject} ${clientRequestId || randomId(this.env.random)}`;
    const outcome = await retry(this.env.clock, signal, async () => {
      if (group.leader === undefined) {
        throw group.notLeading();
      }

      return this.calls.call(group.leader, 'change', { requestId, change }, signal);
    });

    await group
      .until(() => group.appliedIndex >= outcome.index, signal)
      .catch((error: unknown) => {
        throw TowpathError.from(error).withOutcome('unknown');
      });

    return outcome;
  }
}
