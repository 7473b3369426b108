// The one error class that users meet, and the stable reasons that it can carry.

/** The gRPC status codes in use. */
export const Code = {
  cancelled: 1,
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  alreadyExists: 6,
  permissionDenied: 7,
  resourceExhausted: 8,
  failedPrecondition: 9,
  aborted: 10,
  outOfRange: 11,
  unimplemented: 12,
  internal: 13,
  unavailable: 14,
  dataLoss: 15,
  unauthenticated: 16,
} as const;

/** The comment above each is its row in docs/errors.md. */
const REASONS = {
  /** A field or an option has a wrong value. */
  INVALID_ARGUMENT: { code: Code.invalidArgument, retryable: false },
  /** The name is not allowed for a topic, subscription, application, user or role. */
  INVALID_NAME: { code: Code.invalidArgument, retryable: false },
  /** A setting is unknown, or its value is out of range. */
  INVALID_SETTING: { code: Code.invalidArgument, retryable: false },
  /** A value is not JSON that fits the schema given to the SDK. */
  INVALID_VALUE: { code: Code.invalidArgument, retryable: false },
  /** The bytes are not a valid `RecordBatch`. */
  MALFORMED_BATCH: { code: Code.invalidArgument, retryable: false },
  /** A message is larger than the topic's `max-message-bytes`. */
  RECORD_TOO_LARGE: { code: Code.invalidArgument, retryable: false },
  /** A batch or a request is larger than its limit. See docs/limits.md. */
  BATCH_TOO_LARGE: { code: Code.invalidArgument, retryable: false },
  /** A message for a compacted topic has no key. */
  KEY_REQUIRED: { code: Code.invalidArgument, retryable: false },
  /** The broker cannot search a value for sensitive fields. See docs/masking.md#what-is-refused. */
  UNINSPECTABLE_VALUE: { code: Code.invalidArgument, retryable: false },
  /** The token is missing or wrong. */
  UNAUTHENTICATED: { code: Code.unauthenticated, retryable: false },
  /** The caller has no grant that allows the call. See docs/access.md#grants. */
  PERMISSION_DENIED: { code: Code.permissionDenied, retryable: false },
  /** Too many sign-ins have failed. The SDK does not retry this by itself. */
  SIGN_IN_THROTTLED: { code: Code.resourceExhausted, retryable: true },
  /** The application does not exist. */
  APPLICATION_NOT_FOUND: { code: Code.notFound, retryable: false },
  /** The user does not exist. */
  USER_NOT_FOUND: { code: Code.notFound, retryable: false },
  /** The role does not exist. */
  ROLE_NOT_FOUND: { code: Code.notFound, retryable: false },
  /** The grant does not exist. */
  GRANT_NOT_FOUND: { code: Code.notFound, retryable: false },
  /** The application has no quota of its own. */
  QUOTA_NOT_FOUND: { code: Code.notFound, retryable: false },
  /** An application, a user or a role already has that name. */
  NAME_TAKEN: { code: Code.alreadyExists, retryable: false },
  /** The application still owns topics. */
  APPLICATION_IN_USE: { code: Code.failedPrecondition, retryable: false },
  /** The topic does not exist. */
  TOPIC_NOT_FOUND: { code: Code.notFound, retryable: false },
  /** The topic has no partition with that number. */
  PARTITION_NOT_FOUND: { code: Code.notFound, retryable: false },
  /** The subscription does not exist. */
  SUBSCRIPTION_NOT_FOUND: { code: Code.notFound, retryable: false },
  /** The topic already has a subscription with that name. */
  SUBSCRIPTION_EXISTS: { code: Code.alreadyExists, retryable: false },
  /** The topic or one of its subtopics still has subscriptions. */
  TOPIC_IN_USE: { code: Code.failedPrecondition, retryable: false },
  /** Another change came first, or the state that the request expects no longer holds. */
  CONFLICT: { code: Code.aborted, retryable: true },
  /** The broker took a delivery back. Its unsettled messages will be delivered again. */
  DELIVERY_RECALLED: { code: Code.aborted, retryable: false },
  /** The topic already exists. With `ifNotExists`: it exists, but lacks a sensitive field that was asked for. */
  TOPIC_EXISTS: { code: Code.alreadyExists, retryable: false },
  /** The cluster has no node with that id. */
  NODE_NOT_FOUND: { code: Code.notFound, retryable: false },
  /** There would be fewer active nodes than a topic has replicas. */
  NOT_ENOUGH_NODES: { code: Code.failedPrecondition, retryable: false },
  /** The call would exceed a fixed limit, such as that on partitions. See docs/limits.md. */
  LIMIT_REACHED: { code: Code.resourceExhausted, retryable: false },
  /** The application has used up its quota of storage, partitions or connections. See docs/quotas.md. */
  QUOTA_EXCEEDED: { code: Code.resourceExhausted, retryable: false },
  /** The application is over a rate limit, and this call cannot wait. Retry after `retryAfterMs`. */
  THROTTLED: { code: Code.resourceExhausted, retryable: true },
  /** The offset has expired, or is past the end. The error has the valid range. */
  OFFSET_OUT_OF_RANGE: { code: Code.outOfRange, retryable: false },
  /** A message that was read has since been lost, and another has its offset. See docs/guarantees.md#failures. */
  OFFSET_REUSED: { code: Code.dataLoss, retryable: false },
  /** The partition has lost no data, so there is no loss to accept. */
  NOTHING_LOST: { code: Code.failedPrecondition, retryable: false },
  /** A restore needs a cluster that has never been used. */
  CLUSTER_NOT_EMPTY: { code: Code.failedPrecondition, retryable: false },
  /** The messages of a backup or an import would expire as soon as they arrived. */
  RECORDS_EXPIRED: { code: Code.failedPrecondition, retryable: false },
  /** The cluster is being restored from a backup. See docs/backup.md#restoring. */
  RESTORE_UNFINISHED: { code: Code.failedPrecondition, retryable: true },
  /** No restore of that backup is under way. */
  NOT_RESTORING: { code: Code.failedPrecondition, retryable: false },
  /** The topic is being imported, and takes no other writes. See docs/moving-in.md. */
  IMPORT_UNFINISHED: { code: Code.failedPrecondition, retryable: false },
  /** No import of that topic is under way. */
  NOT_IMPORTING: { code: Code.failedPrecondition, retryable: false },
  /** The call needs a feature level that some node does not support yet. See docs/operations.md#upgrades. */
  UPGRADE_PENDING: { code: Code.failedPrecondition, retryable: false },
  /** The topic's partition count changed after the batch's partition was chosen. Choose again. */
  PARTITION_COUNT_CHANGED: { code: Code.aborted, retryable: false },
  /** An earlier batch from this producer is missing. */
  SEQUENCE_GAP: { code: Code.failedPrecondition, retryable: false },
  /** A retry is so old that the broker cannot tell whether it is a duplicate. */
  SEQUENCE_FORGOTTEN: { code: Code.failedPrecondition, retryable: false },
  /** Another producer has taken the transactional id, or the batch is from an old producer epoch. */
  PRODUCER_FENCED: { code: Code.failedPrecondition, retryable: false },
  /** The transaction has timed out or ended. Run all of it again. */
  TRANSACTION_ABORTED: { code: Code.aborted, retryable: false },
  /** The message has already entered its topic, was already cancelled, or belongs to another topic. */
  MESSAGE_NOT_SCHEDULED: { code: Code.notFound, retryable: false },
  /** The Kafka consumer group does not exist. See docs/kafka.md#groups. */
  GROUP_NOT_FOUND: { code: Code.notFound, retryable: false },
  /** The Kafka consumer group still has members. */
  GROUP_IN_USE: { code: Code.failedPrecondition, retryable: false },
  /** The partition or the cluster's metadata has no leader. */
  NO_LEADER: { code: Code.unavailable, retryable: true },
  /** The topic has synchronous replication, and one of its replicas is down. */
  REPLICA_DOWN: { code: Code.unavailable, retryable: true },
  /** A replica's disk has less free space than `--min-free-bytes`. See docs/operations.md#a-full-disk. */
  DISK_FULL: { code: Code.resourceExhausted, retryable: true },
  /** The node cannot be reached, or is starting or stopping. */
  UNAVAILABLE: { code: Code.unavailable, retryable: true },
  /** A buffer in the node or the SDK is full. */
  BUSY: { code: Code.resourceExhausted, retryable: true },
  /** The deadline passed. */
  TIMED_OUT: { code: Code.deadlineExceeded, retryable: true },
  /** The caller cancelled the call. */
  CANCELLED: { code: Code.cancelled, retryable: false },
  /** The client, the producer or the subscriber is closed. */
  CLOSED: { code: Code.cancelled, retryable: false },
  /** A file fails its checksum, or is missing from a backup. */
  DATA_DAMAGED: { code: Code.dataLoss, retryable: false },
  /** The node cannot run on that data directory, or with those settings. */
  CANNOT_START: { code: Code.failedPrecondition, retryable: false },
  /** Towpath itself has a fault. The outcome of a write is `unknown`. */
  INTERNAL: { code: Code.internal, retryable: false },
} as const;

/** One of the names that the manual's page on errors lists. A later broker may send others. */
export type Reason = keyof typeof REASONS;

/** Whether a failed write definitely did not happen, or may have happened. */
export type Outcome = 'not-written' | 'unknown';

export interface OffsetRange {
  readonly partition: number;
  readonly startOffset: number;

  /** The offset after the last one in the range. */
  readonly endOffset: number;
}

/** One fault that a schema has found, as its validator reports it. */
export interface SchemaIssue {
  /** The validator's own words, which may quote the value. */
  readonly message: string;

  /** The keys that lead to the fault. */
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export interface ErrorDetails {
  /** Default: `not-written`. */
  readonly outcome?: Outcome;
  readonly validRange?: OffsetRange;
  readonly refusedRecords?: readonly number[];
  readonly retryAfterMs?: number | undefined;
  readonly issues?: readonly SchemaIssue[] | undefined;
  readonly cause?: unknown;

  /** Default: by the reason. */
  readonly code?: number;

  /** Default: by the reason. */
  readonly retryable?: boolean;
}

export class TowpathError extends Error {
  override readonly name = 'TowpathError';

  /** A stable name to branch on. */
  readonly reason: Reason;

  /** The gRPC status code. */
  readonly code: number;

  /** Whether the same call may succeed later with nothing changed. */
  readonly retryable: boolean;

  /** `not-written`, or `unknown` if the write may have happened. */
  readonly outcome: Outcome;

  /** With `OFFSET_OUT_OF_RANGE`: the offsets that can be read. */
  readonly validRange: OffsetRange | undefined;

  /** When a batch was refused for some of its records alone: their places in it, from 0. Otherwise empty. */
  readonly refusedRecords: readonly number[];

  /** With `THROTTLED`: how long to wait before trying again. */
  readonly retryAfterMs: number | undefined;

  /** With `INVALID_VALUE`: what the schema found. It may quote the value, so printing the error leaves it out. */
  declare readonly issues?: readonly SchemaIssue[];

  constructor(reason: Reason, message: string, details: ErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.reason = reason;
    this.code = details.code ?? REASONS[reason].code;
    this.retryable = details.retryable ?? REASONS[reason].retryable;
    this.outcome = details.outcome ?? 'not-written';
    this.validRange = details.validRange;
    this.refusedRecords = details.refusedRecords ?? [];
    this.retryAfterMs = details.retryAfterMs;

    if (details.issues !== undefined) {
      Object.defineProperty(this, 'issues', { value: details.issues });
    }
  }

  /**
   * Anything that was not expected is a fault of ours, after which nothing is known.
   *
   * @internal
   */
  static from(error: unknown): TowpathError {
    if (error instanceof TowpathError) {
      return error;
    }

    return new TowpathError('INTERNAL', messageOf(error), { outcome: 'unknown', cause: error });
  }

  /** @internal */
  withOutcome(outcome: Outcome): TowpathError {
    const { code, retryable, validRange, refusedRecords, retryAfterMs, issues, cause } = this;
    const details = { code, retryable, validRange, refusedRecords, retryAfterMs, issues, cause, outcome };

    return new TowpathError(this.reason, this.message, details);
  }
}

/** Whether a call was refused for its credentials or its grants. */
export function isDenial({ reason }: TowpathError): boolean {
  return reason === 'UNAUTHENTICATED' || reason === 'PERMISSION_DENIED' || reason === 'SIGN_IN_THROTTLED';
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Also escapes the controls that JSON allows as they are, since a terminal may obey them. */
export function toSafeJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, undefined, indent).replaceAll(
    /[\u007f-\u009f\p{Bidi_Control}]/gu,
    (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Shows a user's text in a message: quoted, escaped and of bounded length. */
export function quote(text: string): string {
  return toSafeJson(text.length > 80 ? `${text.slice(0, 80)}...` : text);
}

/** Names the first few of a list in a message. Give `total` if the list is only the start of a longer one. */
export function someOf(items: readonly string[], total = items.length): string {
  const named = items.slice(0, 10);

  return named.join(', ') + (total > named.length ? ` and ${total - named.length} more` : '');
}
