// What the requests about transactions share, and above all which error makes a client of each age do the right thing.
//
// A producer whose transaction has timed out is fenced, as Kafka fences it. Only one that speaks KIP-890 can learn its
// new epoch by aborting, and so is told to do that.

import { TowpathError } from '../base/error.js';
import type { Producer } from '../coordinator/transactions/steps.js';
import type { Asker, TransactionCoordinator } from '../coordinator/transactions/transaction-coordinator.js';
import type { Random } from '../env/random.js';
import { Phase } from '../gen/towpath/internal/v1/transaction_pb.js';
import type { Context, Parts } from './api.js';
import * as t from './codec/types.js';
import { type CodeName, type CodesByReason, Failure } from './errors.js';
import { requesterOf } from './groups.js';

/** Some clients hold a producer's id in a double. */
const ID_LIMIT = 2n ** 53n - 1n;

/** The fields by which a producer names itself, in their order. */
export const PRODUCER = { producerId: t.int64, producerEpoch: t.int16 };

export const STATES: Readonly<Record<Phase, string>> = {
  [Phase.UNSPECIFIED]: 'Empty',
  [Phase.OPEN]: 'Ongoing',
  [Phase.COMMITTING]: 'PrepareCommit',
  [Phase.ABORTING]: 'PrepareAbort',
  [Phase.COMMITTED]: 'CompleteCommit',
  [Phase.ABORTED]: 'CompleteAbort',
};

const REFUSALS: CodesByReason = {
  INVALID_ARGUMENT: 'INVALID_TXN_STATE',
  INVALID_NAME: 'INVALID_REQUEST',
  PERMISSION_DENIED: 'TRANSACTIONAL_ID_AUTHORIZATION_FAILED',
};

/** A client retries only these few at a coordinator. */
const DELAYS: CodesByReason = {
  BUSY: 'CONCURRENT_TRANSACTIONS',
  NO_LEADER: 'NOT_COORDINATOR',
  UNAVAILABLE: 'NOT_COORDINATOR',
  DATA_DAMAGED: 'COORDINATOR_NOT_AVAILABLE',
  DISK_FULL: 'COORDINATOR_NOT_AVAILABLE',
  REPLICA_DOWN: 'COORDINATOR_NOT_AVAILABLE',
  RESTORE_UNFINISHED: 'COORDINATOR_NOT_AVAILABLE',
  TIMED_OUT: 'COORDINATOR_NOT_AVAILABLE',
};

/** It is random, so it takes no agreement among the nodes. */
export function newProducerId(random: Random): bigint {
  return (random.bytes(8).readBigUInt64LE() % ID_LIMIT) + 1n;
}

export function producerIn(request: Readonly<Record<keyof typeof PRODUCER, number>>): Producer {
  return { id: BigInt.asUintN(64, BigInt(request.producerId)), epoch: request.producerEpoch & 0xffff };
}

/** For Produce and TxnOffsetCommit, which have had no version with PRODUCER_FENCED. */
export function codesOfWrite(mayAbort: boolean): CodesByReason {
  return { ...REFUSALS, TRANSACTION_ABORTED: mayAbort ? 'TRANSACTION_ABORTABLE' : 'INVALID_PRODUCER_EPOCH' };
}

/** For a request to the transaction's coordinator, of which this version is the first to know PRODUCER_FENCED. */
export function fencedSince(firstVersion: number, { version }: Context): CodesByReason {
  const fenced: CodeName = version >= firstVersion ? 'PRODUCER_FENCED' : 'INVALID_PRODUCER_EPOCH';

  return { PRODUCER_FENCED: fenced, TRANSACTION_ABORTED: fenced };
}

/** A coordinator's answers have no room for a cause, so the node's log has the one that no code explains. */
export function failureAtCoordinator(
  { caller, client }: Context,
  cause: unknown,
  codes: CodesByReason,
): Failure {
  const error = TowpathError.from(cause);

  caller.noteFailure(error);

  if (error.reason === 'LIMIT_REACHED') {
    client.warn(error.message);
  }

  return Failure.of(error, { ...REFUSALS, ...DELAYS, ...codes });
}

/** Runs a step at the id's coordinator, if that is here. */
export async function atCoordinator<Result>(
  { transactions }: Pick<Parts, 'transactions'>,
  context: Context,
  { transactionalId, codes }: { readonly transactionalId: string; readonly codes: CodesByReason },
  step: (coordinator: TransactionCoordinator, asker: Asker) => Promise<Result>,
): Promise<Result | Failure> {
  const asker = { ...requesterOf(context), connection: context.client.ordinal };

  try {
    const coordinator = transactions.coordinatorOf(transactionalId);

    return await step(coordinator, asker).catch(async (error: unknown) => {
      const isOver = TowpathError.from(error).reason === 'TRANSACTION_ABORTED';

      // A producer that has only been forgotten asks for a new id on this one, and goes on.
      if (isOver && (await coordinator.describe(asker, transactionalId)) === undefined) {
        return new Failure('INVALID_PRODUCER_ID_MAPPING');
      }

      throw error;
    });
  } catch (error) {
    return failureAtCoordinator(context, error, codes);
  }
}
