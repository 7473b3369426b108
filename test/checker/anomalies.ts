// What the checker can find. All findings are counted, and the first few of each kind are described.

export type AnomalyKind =
  | 'lost-write'
  | 'duplicate'
  | 'two-values-at-one-offset'
  | 'failed-write-read'
  | 'never-sent-read'
  | 'reordered-sends'
  | 'reader-skipped'
  | 'reader-went-back'
  | 'fresh-read-missed-write'
  | 'replicas-differ'
  | 'two-leaders'
  | 'two-owners'
  | 'durability-overclaimed'
  | 'message-unhandled'
  | 'handled-out-of-order'
  | 'wrong-message-delivered'
  | 'wrong-attempt-count'
  | 'cursor-went-back'
  | 'cursor-ran-ahead'
  | 'acknowledged-twice'
  | 'stale-ack-counted'
  | 'lost-latest-value'
  | 'key-came-back'
  | 'aborted-read'
  | 'torn-transaction'
  | 'lost-transaction'
  | 'duplicate-in-window'
  | 'wrong-repeat-result'
  | 'scheduled-early'
  | 'scheduled-lost'
  | 'scheduled-twice'
  | 'cancelled-entered';

export interface Anomaly {
  readonly kind: AnomalyKind;
  readonly message: string;
}

const DESCRIBED_OF_EACH_KIND = 5;

export class Anomalies {
  readonly described: Anomaly[] = [];
  readonly counts: Partial<Record<AnomalyKind, number>> = {};

  add(kind: AnomalyKind, message: string): void {
    const count = (this.counts[kind] ?? 0) + 1;

    this.counts[kind] = count;

    if (count <= DESCRIBED_OF_EACH_KIND) {
      this.described.push({ kind, message });
    }
  }
}
