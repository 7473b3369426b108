// Kafka's error codes, and the one for each of our reasons. The code decides what a client does next, so a cause that
// will pass must get one that it retries.

import { type Reason, TowpathError } from '../base/error.js';

export const Code = {
  UNKNOWN_SERVER_ERROR: -1,
  NONE: 0,
  OFFSET_OUT_OF_RANGE: 1,
  CORRUPT_MESSAGE: 2,
  UNKNOWN_TOPIC_OR_PARTITION: 3,
  LEADER_NOT_AVAILABLE: 5,
  NOT_LEADER_OR_FOLLOWER: 6,
  REQUEST_TIMED_OUT: 7,
  MESSAGE_TOO_LARGE: 10,
  OFFSET_METADATA_TOO_LARGE: 12,
  COORDINATOR_NOT_AVAILABLE: 15,
  NOT_COORDINATOR: 16,
  INVALID_TOPIC_EXCEPTION: 17,
  NOT_ENOUGH_REPLICAS: 19,
  NOT_ENOUGH_REPLICAS_AFTER_APPEND: 20,
  INVALID_REQUIRED_ACKS: 21,
  ILLEGAL_GENERATION: 22,
  INCONSISTENT_GROUP_PROTOCOL: 23,
  INVALID_GROUP_ID: 24,
  UNKNOWN_MEMBER_ID: 25,
  INVALID_SESSION_TIMEOUT: 26,
  REBALANCE_IN_PROGRESS: 27,
  INVALID_COMMIT_OFFSET_SIZE: 28,
  TOPIC_AUTHORIZATION_FAILED: 29,
  GROUP_AUTHORIZATION_FAILED: 30,
  UNSUPPORTED_SASL_MECHANISM: 33,
  ILLEGAL_SASL_STATE: 34,
  UNSUPPORTED_VERSION: 35,
  TOPIC_ALREADY_EXISTS: 36,
  INVALID_PARTITIONS: 37,
  INVALID_REPLICATION_FACTOR: 38,
  INVALID_REPLICA_ASSIGNMENT: 39,
  INVALID_CONFIG: 40,
  INVALID_REQUEST: 42,
  UNSUPPORTED_FOR_MESSAGE_FORMAT: 43,
  POLICY_VIOLATION: 44,
  OUT_OF_ORDER_SEQUENCE_NUMBER: 45,
  INVALID_PRODUCER_EPOCH: 47,
  TRANSACTIONAL_ID_AUTHORIZATION_FAILED: 53,
  KAFKA_STORAGE_ERROR: 56,
  SASL_AUTHENTICATION_FAILED: 58,
  NON_EMPTY_GROUP: 68,
  GROUP_ID_NOT_FOUND: 69,
  FETCH_SESSION_ID_NOT_FOUND: 70,
  FENCED_LEADER_EPOCH: 74,
  UNKNOWN_LEADER_EPOCH: 75,
  MEMBER_ID_REQUIRED: 79,
  GROUP_MAX_SIZE_REACHED: 81,
  FENCED_INSTANCE_ID: 82,
  GROUP_SUBSCRIBED_TO_TOPIC: 86,
  INVALID_RECORD: 87,
  UNKNOWN_TOPIC_ID: 100,
} as const;

export type CodeName = keyof typeof Code;

const CODES_BY_REASON: Partial<Record<Reason, CodeName>> = {
  INVALID_ARGUMENT: 'INVALID_REQUEST',
  INVALID_NAME: 'INVALID_TOPIC_EXCEPTION',
  INVALID_SETTING: 'INVALID_CONFIG',
  MALFORMED_BATCH: 'INVALID_RECORD',
  UNINSPECTABLE_VALUE: 'INVALID_RECORD',
  RECORD_TOO_LARGE: 'MESSAGE_TOO_LARGE',

  // On this one, a producer splits its batch and tries again.
  BATCH_TOO_LARGE: 'MESSAGE_TOO_LARGE',
  UNAUTHENTICATED: 'SASL_AUTHENTICATION_FAILED',
  SIGN_IN_THROTTLED: 'SASL_AUTHENTICATION_FAILED',
  PERMISSION_DENIED: 'TOPIC_AUTHORIZATION_FAILED',
  TOPIC_NOT_FOUND: 'UNKNOWN_TOPIC_OR_PARTITION',
  PARTITION_NOT_FOUND: 'UNKNOWN_TOPIC_OR_PARTITION',
  TOPIC_EXISTS: 'TOPIC_ALREADY_EXISTS',
  TOPIC_IN_USE: 'POLICY_VIOLATION',
  LIMIT_REACHED: 'POLICY_VIOLATION',
  NOT_ENOUGH_NODES: 'INVALID_REPLICATION_FACTOR',
  OFFSET_OUT_OF_RANGE: 'OFFSET_OUT_OF_RANGE',
  SEQUENCE_GAP: 'OUT_OF_ORDER_SEQUENCE_NUMBER',
  SEQUENCE_FORGOTTEN: 'OUT_OF_ORDER_SEQUENCE_NUMBER',
  PRODUCER_FENCED: 'INVALID_PRODUCER_EPOCH',
  NO_LEADER: 'NOT_LEADER_OR_FOLLOWER',
  UNAVAILABLE: 'NOT_LEADER_OR_FOLLOWER',
  RESTORE_UNFINISHED: 'LEADER_NOT_AVAILABLE',
  REPLICA_DOWN: 'NOT_ENOUGH_REPLICAS',
  DISK_FULL: 'KAFKA_STORAGE_ERROR',
  DATA_DAMAGED: 'KAFKA_STORAGE_ERROR',
  BUSY: 'REQUEST_TIMED_OUT',
  TIMED_OUT: 'REQUEST_TIMED_OUT',
};

/** Why one part of a request fails, in the fields that Kafka's responses have for it. */
export class Failure {
  readonly errorCode: number;

  constructor(
    name: CodeName,
    readonly errorMessage: string | null = null,
  ) {
    this.errorCode = Code[name];
  }

  static of(cause: unknown): Failure {
    if (cause instanceof Failure) {
      return cause;
    }

    const { reason, message, outcome } = TowpathError.from(cause);
    const isAfterAppend = reason === 'REPLICA_DOWN' && outcome === 'unknown';

    return new Failure(
      isAfterAppend
        ? 'NOT_ENOUGH_REPLICAS_AFTER_APPEND'
        : (CODES_BY_REASON[reason] ?? 'UNKNOWN_SERVER_ERROR'),
      message,
    );
  }
}

/** The fields of a part that has failed, and none for one that has not. */
export function errorOf(failure: Failure | CodeName | undefined | void): {
  errorCode: number;
  errorMessage: string | null;
} {
  const { errorCode, errorMessage } = failure instanceof Failure ? failure : new Failure(failure ?? 'NONE');

  return { errorCode, errorMessage };
}
