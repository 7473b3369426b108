// How audit entries are ordered, matched and replaced. A change has up to two entries with one id, of which the
// second takes the place of the first:
//
//   1. its intent, with the outcome UNKNOWN, which is durable before the change is tried;
//   2. the same with the outcome DONE, or, if nothing was changed, a withdrawal, which has no outcome and is never listed.

import {
  type AuditEntry,
  AuditOutcome,
  type ListAuditEntriesRequest,
} from '../../gen/towpath/v1/access_pb.js';

export function isWithdrawal({ outcome }: AuditEntry): boolean {
  return outcome === AuditOutcome.UNSPECIFIED;
}

/** Whether the other, of the same id, says how the intent ended. */
export function isOutdatedBy(entry: AuditEntry, other: AuditEntry | undefined): boolean {
  return (
    entry.outcome === AuditOutcome.UNKNOWN && other !== undefined && other.outcome !== AuditOutcome.UNKNOWN
  );
}

export function newestFirst(left: AuditEntry, right: AuditEntry): number {
  return left.id < right.id ? 1 : -1;
}

export function isMatch(
  entry: AuditEntry,
  { principal, outcome, sinceTimeMs, pageToken }: ListAuditEntriesRequest,
): boolean {
  return (
    entry.principal === (principal || entry.principal) &&
    entry.outcome === (outcome || entry.outcome) &&
    entry.timeMs >= sinceTimeMs &&
    (pageToken === '' || entry.id < pageToken)
  );
}
