// Takes a change to the metadata leader, through any failover, and waits until this node has seen it.

import { create, type MessageInitShape } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { FeatureLevel } from '../base/feature-level.js';
import { randomId } from '../base/ids.js';
import { retry } from '../base/retry.js';
import { SECOND_MS } from '../base/units.js';
import type { Env } from '../env/env.js';
import { AccessChangeSchema } from '../gen/towpath/internal/v1/access_pb.js';
import {
  type Author,
  type ChangeRequest,
  type ChangeResponse,
  ClusterChangeSchema,
} from '../gen/towpath/internal/v1/peer_pb.js';
import type { Grant } from '../gen/towpath/v1/access_pb.js';
import { expectationOf } from '../metadata/expectation.js';
import type { Metadata } from '../metadata/metadata.js';
import type { PeerCalls } from '../peer/calls.js';
import type { EveryNode } from './every-node.js';

const MAX_REQUEST_ID_LENGTH = 64;

/** How long a change waits for the other nodes to learn of it. One that is slower follows by itself. */
const SPREAD_TIMEOUT_MS = SECOND_MS;

export type ClusterRequest = MessageInitShape<typeof ClusterChangeSchema>['request'];

/** Empty for a node's own changes. */
export interface ChangeOrigin {
  /** With the same id, a change that is asked for again is not made again. */
  readonly requestId?: string | undefined;
  readonly author?: Author;
}

interface AccessSubject {
  readonly name: string;
  readonly requestId?: string;
  readonly expectedGrant?: Grant | undefined;
}

/** Empty for a node's own changes, which are harmless to repeat and would push clients' requests out of memory. */
function subjectOf(change: ChangeRequest['change']): string {
  if (change.case === 'subscription') {
    const { case: action, value } = change.value.request;

    return `${action} ${value?.topic} ${value?.name}`;
  }

  if (change.case === 'cluster') {
    return change.value.request.case === 'remove' ? `remove ${change.value.request.value.id}` : '';
  }

  if (change.case === 'access') {
    return `${change.value.request.case} ${change.value.name}`;
  }

  return typeof change.value === 'object' && 'name' in change.value ? change.value.name : '';
}

export class MetadataChanges {
  constructor(
    private readonly env: Pick<Env, 'clock' | 'random'>,
    private readonly metadata: Metadata,
    private readonly calls: PeerCalls,
    private readonly everyNode: EveryNode,
  ) {}

  async make(
    change: ChangeRequest['change'],
    signal: AbortSignal,
    { requestId: clientRequestId = '', author }: ChangeOrigin = {},
  ): Promise<ChangeResponse> {
    const { group } = this.metadata;

    if (clientRequestId.length > MAX_REQUEST_ID_LENGTH) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `request_id can have at most ${MAX_REQUEST_ID_LENGTH} characters.`,
      );
    }

    // A leader of an older release would ignore the expectation, and make the change regardless.
    if (expectationOf(change) !== undefined) {
      await this.metadata.requireLevel(FeatureLevel.two, 'A change that depends on what was read', signal);
    }

    // An id that a client uses again for something else is no retry.
    const subject = subjectOf(change);
    const requestId = subject && `${change.case} ${subject} ${clientRequestId || randomId(this.env.random)}`;
    const outcome = await retry(this.env.clock, signal, async () => {
      if (group.leader === undefined) {
        throw group.notLeading();
      }

      return this.calls.call(group.leader, 'change', { requestId, change, author }, signal);
    });

    await group
      .until(() => group.appliedIndex >= outcome.index, signal)
      .catch((error: unknown) => {
        throw TowpathError.from(error).withOutcome('unknown');
      });

    return outcome;
  }

  /** Also waits a moment for the other nodes, so that their open streams and pushes follow the change at once. */
  async makeEverywhere(
    change: ChangeRequest['change'],
    signal: AbortSignal,
    origin: ChangeOrigin,
  ): Promise<ChangeResponse> {
    const outcome = await this.make(change, signal, origin);

    await this.everyNode.ask('awaitMetadata', { index: outcome.index }, SPREAD_TIMEOUT_MS, signal);

    return outcome;
  }

  async makeCluster(request: ClusterRequest, signal: AbortSignal, origin?: ChangeOrigin): Promise<void> {
    await this.make({ case: 'cluster', value: create(ClusterChangeSchema, { request }) }, signal, origin);
  }

  async makeAccess(
    { name, requestId, expectedGrant }: AccessSubject,
    request: MessageInitShape<typeof AccessChangeSchema>['request'],
    signal: AbortSignal,
  ): Promise<void> {
    await this.makeEverywhere(
      { case: 'access', value: create(AccessChangeSchema, { name, request, expectedGrant }) },
      signal,
      { requestId },
    );
  }
}
