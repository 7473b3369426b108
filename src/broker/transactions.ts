// The transaction coordinators that run on this node, and the way to those on others. A transactional id has its
// coordinator where a consumer group of that name would.

import { TowpathError } from '../base/error.js';
import { type GroupId, topicIdOf } from '../base/ids.js';
import { retry } from '../base/retry.js';
import { checkTransactionalId, isCommitted } from '../coordinator/transactions/steps.js';
import { TransactionCoordinator } from '../coordinator/transactions/transaction-coordinator.js';
import type { ClusterTime } from '../env/clock.js';
import type { StoredTransaction } from '../gen/towpath/internal/v1/transaction_pb.js';
import type { MetadataState } from '../metadata/state.js';
import type { RequestInitOf } from '../peer/calls.js';
import type { ConsumerGroups } from './consumer-groups.js';
import { LeaderRoles } from './leader-roles.js';
import type { PartitionCalls } from './partition-calls.js';
import type { Replicas } from './replicas/replicas.js';
import type { Context, Handlers } from './rpc/handler.js';

export class Transactions {
  private readonly coordinators: LeaderRoles<TransactionCoordinator>;
  private connectionCount = 0;

  constructor(
    private readonly clock: ClusterTime,
    private readonly state: MetadataState,
    private readonly groups: ConsumerGroups,
    private readonly replicas: Replicas,
    private readonly partitions: PartitionCalls,
  ) {
    this.coordinators = new LeaderRoles(
      state,
      replicas,
      (replica, term) =>
        new TransactionCoordinator(clock, state, replica, term, (...marker) => this.writeMarker(...marker)),
    );
  }

  get handlers(): Handlers<'initTransactions' | 'commitTransaction'> {
    return {
      initTransactions: (value, context) =>
        this.change(value.transactionalId, { case: 'init', value }, context),
      commitTransaction: (value, context) =>
        this.change(value.transaction?.transactionalId ?? '', { case: 'commit', value }, context),
    };
  }

  /** Throws NO_LEADER unless it is on this node. */
  coordinatorOf(transactionalId: string): TransactionCoordinator {
    return this.coordinatorAt(this.groups.targetOf(transactionalId)?.group);
  }

  /** The same, for a partition of `__groups`. */
  coordinatorAt(group: GroupId | undefined): TransactionCoordinator {
    const coordinator = group === undefined ? undefined : this.coordinators.at(group);

    if (coordinator === undefined) {
      throw new TowpathError(
        'NO_LEADER',
        'The transaction has no coordinator just now. Check "towpath cluster health".',
      );
    }

    return coordinator;
  }

  /** For `Asker.connection`. */
  numberConnection(): number {
    return ++this.connectionCount;
  }

  /** Of every partition that this node leads. */
  local(): TransactionCoordinator[] {
    return this.groups.targets.flatMap(({ group }) => this.coordinators.at(group) ?? []);
  }

  /** A new leader must time transactions out, and finish them, even if no client calls. */
  startCoordinators(): void {
    for (const { group } of this.groups.targets) {
      if (this.replicas.get(group)?.coordinated.size) {
        this.coordinators.at(group);
      }
    }
  }

  private async change(
    transactionalId: string,
    request: NonNullable<RequestInitOf<'changeTransaction'>['request']>,
    { caller, signal }: Context,
  ): Promise<{ epoch: number }> {
    const author = { id: caller.principal.id, admin: caller.permit.isAdmin };

    checkTransactionalId(transactionalId);
    this.state.checkIsOpen();

    if (!request.value?.producerId) {
      throw new TowpathError('INVALID_ARGUMENT', 'A transaction needs a random producer_id other than 0.');
    }

    const { group } = await this.groups.open(transactionalId, signal, 'A transaction');
    const { epoch } = await retry(this.clock, signal, () =>
      this.partitions.onLeader(group, 'changeTransaction', { author, request }, signal),
    );

    return { epoch };
  }

  private async writeMarker(partition: GroupId, transaction: StoredTransaction): Promise<void> {
    const { writerId: producerId, serial } = transaction;

    if (!this.state.isDeleted(topicIdOf(partition))) {
      await this.partitions.onLeader(partition, 'writeMarker', {
        producerId,
        serial,
        commits: isCommitted(transaction),
      });
    }
  }
}
