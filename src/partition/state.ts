// A partition's state, as every replica derives it from the log. It looks at entries' headers, never at records.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { assert } from '../base/assert.js';
import {
  PartitionCommandSchema,
  PartitionSnapshotSchema,
  type WriteSettings,
} from '../gen/towpath/internal/v1/partition_pb.js';
import type { StateMachine } from '../replication/applier.js';
import type { Entry } from '../storage/entry.js';
import { ProducerTable } from './producer-table.js';

export class PartitionState implements StateMachine {
  lastAppendTimeMs = 0;

  /** Absent until the first leader has committed them. The partition takes no writes before. */
  settings: WriteSettings | undefined;
  producers = new ProducerTable();

  apply(entry: Entry): void {
    if (entry.records !== undefined) {
      assert(entry.records.appendTimeMs >= this.lastAppendTimeMs, 'append times never go back');
      this.lastAppendTimeMs = entry.records.appendTimeMs;
      this.producers.record(entry);

      return;
    }

    const { change } = fromBinary(PartitionCommandSchema, entry.payload);

    assert(change.case === 'settings', 'a partition command is one that this release knows');
    this.settings = change.value;
  }

  snapshot(): Uint8Array {
    const snapshot = create(PartitionSnapshotSchema, {
      lastAppendTimeMs: BigInt(this.lastAppendTimeMs),
      settings: this.settings,
      producers: this.producers.snapshot(),
    });

    return toBinary(PartitionSnapshotSchema, snapshot);
  }

  restore(bytes: Uint8Array): void {
    const { lastAppendTimeMs, settings, producers } = fromBinary(PartitionSnapshotSchema, bytes);

    this.lastAppendTimeMs = Number(lastAppendTimeMs);
    this.settings = settings;
    this.producers = ProducerTable.fromSnapshot(producers);
  }
}
