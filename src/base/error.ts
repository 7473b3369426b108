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

const REASONS = {
  INVALID_ARGUMENT: { code: Code.invalidArgument, retryable: false },
  INVALID_NAME: { code: Code.invalidArgument, retryable: false },
  INVALID_SETTING: { code: Code.invalidArgument, retryable: false },
  MALFORMED_BATCH: { code: Code.invalidArgument, retryable: false },
  RECORD_TOO_LARGE: { code: Code.invalidArgument, retryable: false },
  BATCH_TOO_LARGE: { code: Code.invalidArgument, retryable: false },
  KEY_REQUIRED: { code: Code.invalidArgument, retryable: false },
  UNINSPECTABLE_VALUE: { code: Code.invalidArgument, retryable: false },
  UNAUTHENTICATED: { code: Code.unauthenticated, retryable: false },
  PERMISSION_DENIED: { code: Code.permissionDenied, retryable: false },
  SIGN_IN_THROTTLED: { code: Code.resourceExhausted, retryable: true },
  APPLICATION_NOT_FOUND: { code: Code.notFound, retryable: false },
  USER_NOT_FOUND: { code: Code.notFound, retryable: false },
  ROLE_NOT_FOUND: { code: Code.notFound, retryable: false },
  GRANT_NOT_FOUND: { code: Code.notFound, retryable: false },
  QUOTA_NOT_FOUND: { code: Code.notFound, retryable: false },
  NAME_TAKEN: { code: Code.alreadyExists, retryable: false },
  APPLICATION_IN_USE: { code: Code.failedPrecondition, retryable: false },
  TOPIC_NOT_FOUND: { code: Code.notFound, retryable: false },
  PARTITION_NOT_FOUND: { code: Code.notFound, retryable: false },
  SUBSCRIPTION_NOT_FOUND: { code: Code.notFound, retryable: false },
  SUBSCRIPTION_EXISTS: { code: Code.alreadyExists, retryable: false },
  TOPIC_IN_USE: { code: Code.failedPrecondition, retryable: false },
  CONFLICT: { code: Code.aborted, retryable: true },
  DELIVERY_RECALLED: { code: Code.aborted, retryable: false },
  TOPIC_EXISTS: { code: Code.alreadyExists, retryable: false },
  NODE_NOT_FOUND: { code: Code.notFound, retryable: false },
  NOT_ENOUGH_NODES: { code: Code.failedPrecondition, retryable: false },
  LIMIT_REACHED: { code: Code.resourceExhausted, retryable: false },
  QUOTA_EXCEEDED: { code: Code.resourceExhausted, retryable: false },
  THROTTLED: { code: Code.resourceExhausted, retryable: true },
  OFFSET_OUT_OF_RANGE: { code: Code.outOfRange, retryable: false },
  OFFSET_REUSED: { code: Code.dataLoss, retryable: false },
  NOTHING_LOST: { code: Code.failedPrecondition, retryable: false },
  CLUSTER_NOT_EMPTY: { code: Code.failedPrecondition, retryable: false },
  RECORDS_EXPIRED: { code: Code.failedPrecondition, retryable: false },
  RESTORE_UNFINISHED: { code: Code.failedPrecondition, retryable: true },
  NOT_RESTORING: { code: Code.failedPrecondition, retryable: false },
  IMPORT_UNFINISHED: { code: Code.failedPrecondition, retryable: false },
  NOT_IMPORTING: { code: Code.failedPrecondition, retryable: false },
  UPGRADE_PENDING: { code: Code.failedPrecondition, retryable: false },
  PARTITION_COUNT_CHANGED: { code: Code.aborted, retryable: false },
  SEQUENCE_GAP: { code: Code.failedPrecondition, retryable: false },
  SEQUENCE_FORGOTTEN: { code: Code.failedPrecondition, retryable: false },
  PRODUCER_FENCED: { code: Code.failedPrecondition, retryable: false },
  TRANSACTION_ABORTED: { code: Code.aborted, retryable: false },
  MESSAGE_NOT_SCHEDULED: { code: Code.notFound, retryable: false },
  GROUP_NOT_FOUND: { code: Code.notFound, retryable: false },
  GROUP_IN_USE: { code: Code.failedPrecondition, retryable: false },
  NO_LEADER: { code: Code.unavailable, retryable: true },
  REPLICA_DOWN: { code: Code.unavailable, retryable: true },
  DISK_FULL: { code: Code.resourceExhausted, retryable: true },
  UNAVAILABLE: { code: Code.unavailable, retryable: true },
  BUSY: { code: Code.resourceExhausted, retryable: true },
  TIMED_OUT: { code: Code.deadlineExceeded, retryable: true },
  CANCELLED: { code: Code.cancelled, retryable: false },
  CLOSED: { code: Code.cancelled, retryable: false },
  DATA_DAMAGED: { code: Code.dataLoss, retryable: false },
  CANNOT_START: { code: Code.failedPrecondition, retryable: false },
  INTERNAL: { code: Code.internal, retryable: false },
} as const;

/** The reasons of this release. A later broker may send others. */
export type Reason = keyof typeof REASONS;

/** Whether a failed write definitely did not happen, or may have happened. */
export type Outcome = 'not-written' | 'unknown';

export interface OffsetRange {
  readonly partition: number;
  readonly startOffset: number;

  /** The offset after the last one in the range. */
  readonly endOffset: number;
}

export interface ErrorDetails {
  /** Default: `not-written`. */
  readonly outcome?: Outcome;
  readonly validRange?: OffsetRange;
  readonly refusedRecords?: readonly number[];
  readonly retryAfterMs?: number | undefined;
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
  readonly outcome: Outcome;

  /** With `OFFSET_OUT_OF_RANGE`: the offsets that can be read. */
  readonly validRange: OffsetRange | undefined;

  /** When a batch was refused for some of its records alone: their places in it, from 0. Otherwise empty. */
  readonly refusedRecords: readonly number[];

  /** With `THROTTLED`: how long to wait before trying again. */
  readonly retryAfterMs: number | undefined;

  constructor(reason: Reason, message: string, details: ErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.reason = reason;
    this.code = details.code ?? REASONS[reason].code;
    this.retryable = details.retryable ?? REASONS[reason].retryable;
    this.outcome = details.outcome ?? 'not-written';
    this.validRange = details.validRange;
    this.refusedRecords = details.refusedRecords ?? [];
    this.retryAfterMs = details.retryAfterMs;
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
    const { code, retryable, validRange, refusedRecords, retryAfterMs, cause } = this;
    const details = { code, retryable, validRange, refusedRecords, retryAfterMs, cause, outcome };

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

/** Names the first few of a list in a message. */
export function someOf(items: readonly string[]): string {
  const named = items.slice(0, 10);

  return named.join(', ') + (items.length > named.length ? ` and ${items.length - named.length} more` : '');
}
