// How Raft's own notions are stored: its two kinds of entry, and snapshots as checkpoints.

import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { present } from '../base/assert.js';
import { asBuffer, totalLength } from '../base/bytes.js';
import {
  GroupStateSchema,
  type StoredConfiguration,
  StoredConfigurationSchema,
} from '../gen/towpath/internal/v1/group_pb.js';
import type { Configuration } from '../raft/configuration.js';
import type { EntryKit, Snapshot } from '../raft/entry.js';
import type { StoredLog, TermRun } from '../raft/log.js';
import { type Checkpoint, decodeCheckpoint, encodeCheckpoint } from '../storage/checkpoint.js';
import { createEntry, type Entry } from '../storage/entry.js';
import type { RecoveredLog } from '../storage/recovery.js';

function toStored({ voters, learners, epoch }: Configuration): StoredConfiguration {
  return create(StoredConfigurationSchema, { voters: [...voters], learners: [...learners], epoch });
}

function decodeConfiguration(payload: Uint8Array): Configuration {
  const { voters, learners, epoch } = fromBinary(StoredConfigurationSchema, payload);

  return { voters, learners, epoch };
}

/** Both kinds are flushed on every topic: elections and membership must outlast a power cut. */
export const entryKit: EntryKit<Entry> = {
  termStart: (index, term) =>
    createEntry(index, term, { kind: 'term-start', flush: true, payload: new Uint8Array() }),

  configurationEntry(index, term, configuration) {
    const payload = toBinary(StoredConfigurationSchema, toStored(configuration));

    return createEntry(index, term, { kind: 'configuration', flush: true, payload });
  },

  configurationOf: (entry) =>
    entry.kind === 'configuration' ? decodeConfiguration(entry.payload) : undefined,
};

export interface GroupState {
  readonly configuration: Configuration;
  readonly machine: Uint8Array;
}

/** The machine's state comes in pieces, which are copied once. */
export function encodeGroupState({
  configuration,
  machine,
}: {
  configuration: Configuration;
  machine: readonly Uint8Array[];
}): Uint8Array {
  const head = toBinary(
    GroupStateSchema,
    create(GroupStateSchema, { configuration: toStored(configuration) }),
  );
  const field = new BinaryWriter()
    .tag(GroupStateSchema.field.machine.number, WireType.LengthDelimited)
    .uint32(totalLength(machine));

  return Buffer.concat([head, field.finish(), ...machine]);
}

export function groupStateOf(checkpoint: Checkpoint): GroupState {
  const { configuration, machine } = fromBinary(GroupStateSchema, checkpoint.data);
  const { voters, learners, epoch } = present(configuration, 'a checkpoint has a configuration');

  return { configuration: { voters, learners, epoch }, machine };
}

/** A snapshot's data is the checkpoint's file, so it travels with its checksum. */
export function snapshotOf(
  checkpoint: Checkpoint,
  data: Uint8Array = encodeCheckpoint(checkpoint),
): Snapshot {
  const { index, term } = checkpoint;

  return {
    index,
    term,
    configuration: groupStateOf(checkpoint).configuration,
    data,
  };
}

export function checkpointOf(snapshotData: Uint8Array): Checkpoint {
  return decodeCheckpoint(asBuffer(snapshotData), 'A snapshot from a peer');
}

export function extentOf({
  segments,
  oldestCheckpoint,
}: RecoveredLog): Pick<StoredLog, 'terms' | 'lastIndex'> {
  const terms: TermRun[] = [{ firstIndex: oldestCheckpoint.index, term: oldestCheckpoint.term }];

  for (const run of segments.flatMap((segment) => segment.summary.terms)) {
    if (run.term !== terms.at(-1)?.term) {
      terms.push(run);
    }
  }

  return { terms, lastIndex: present(segments.at(-1), 'a log has a segment').summary.lastIndex };
}

export function storedLogOf(recovered: RecoveredLog, commitHint: number): StoredLog {
  const { newestCheckpoint, configurationEntries } = recovered;

  return {
    ...extentOf(recovered),
    commitIndex: Math.max(newestCheckpoint.index, commitHint),
    configurations: [
      { index: newestCheckpoint.index, configuration: groupStateOf(newestCheckpoint).configuration },
      ...configurationEntries.map(({ index, payload }) => ({
        index,
        configuration: decodeConfiguration(payload),
      })),
    ],
  };
}
