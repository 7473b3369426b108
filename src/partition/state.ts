// A partition's state, as every replica derives it from the log. It looks at entries' headers, never at records.

import { create, fromBinary, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { assert, present } from '../base/assert.js';
import {
  type ForwardMark,
  PartitionCommandSchema,
  PartitionSnapshotSchema,
  type ProgressChange,
  type WriteSettings,
} from '../gen/towpath/internal/v1/partition_pb.js';
import type { StateMachine } from '../replication/applier.js';
import type { Draft, Entry } from '../storage/entry.js';
import { FORWARDER_ID, ForwardTable, IMPORT_EPOCH } from './forward-table.js';
import { ProducerTable } from './producer-table.js';
import { Progress } from './progress.js';

export function commandEntry(
  change: MessageInitShape<typeof PartitionCommandSchema>['change'],
  flush = true,
): Draft {
  return {
    kind: 'command',
    flush,
    payload: toBinary(PartitionCommandSchema, create(PartitionCommandSchema, { change })),
  };
}

export class PartitionState implements StateMachine {
  lastAppendTimeMs = 0;

  /** Absent until the first leader has committed them. The partition takes no writes before. */
  settings: WriteSettings | undefined;
  producers = new ProducerTable();
  forwards = new ForwardTable();

  /** Whether any record has ever been only for one type of delivery. Until then, no window needs to look. */
  hasRestrictions = false;

  /** By subscription id. */
  readonly subscriptions = new Map<number, Progress>();

  /** The mark of the forwarded records that are to come next, unless their leader is lost first. */
  private forwarding: ForwardMark | undefined;

  apply(entry: Entry): void {
    if (entry.records !== undefined) {
      assert(entry.records.appendTimeMs >= this.lastAppendTimeMs, 'append times never go back');
      this.lastAppendTimeMs = entry.records.appendTimeMs;

      if (entry.records.producerId !== FORWARDER_ID) {
        this.producers.record(entry);
      } else if (entry.records.producerEpoch !== IMPORT_EPOCH) {
        this.forwards.record(present(this.forwarding, 'forwarded records follow their mark'));
      }

      return;
    }

    const { change } = fromBinary(PartitionCommandSchema, entry.payload);

    assert(change.case !== undefined, 'a partition command is one that this release knows');

    switch (change.case) {
      case 'settings':
        this.settings = change.value;
        break;
      case 'progress':
        this.advance(change.value);
        break;
      case 'forgetSubscriptionId':
        this.subscriptions.delete(change.value);
        this.forwards.forget(change.value);
        break;
      case 'hasRestrictions':
        this.hasRestrictions = change.value;
        break;
      case 'forwarding':
        this.forwarding = change.value;
        break;
    }
  }

  snapshot(): Uint8Array {
    const snapshot = create(PartitionSnapshotSchema, {
      lastAppendTimeMs: BigInt(this.lastAppendTimeMs),
      settings: this.settings,
      producers: this.producers.snapshot(),
      subscriptions: [...this.subscriptions].map(([id, progress]) => progress.toChange(id)),
      hasRestrictions: this.hasRestrictions,
      forwarded: this.forwards.all,
      forwarding: this.forwarding,
    });

    return toBinary(PartitionSnapshotSchema, snapshot);
  }

  restore(bytes: Uint8Array): void {
    const { lastAppendTimeMs, settings, producers, subscriptions, hasRestrictions, forwarded, forwarding } =
      fromBinary(PartitionSnapshotSchema, bytes);

    this.lastAppendTimeMs = Number(lastAppendTimeMs);
    this.settings = settings;
    this.producers = ProducerTable.fromSnapshot(producers);
    this.hasRestrictions = hasRestrictions;
    this.forwards = new ForwardTable(forwarded);
    this.forwarding = forwarding;
    this.subscriptions.clear();
    subscriptions.forEach((change) => this.advance(change));
  }

  private advance(change: ProgressChange): void {
    const progress = this.subscriptions.get(change.subscriptionId) ?? new Progress();

    progress.apply(change);
    this.subscriptions.set(change.subscriptionId, progress);
  }
}
