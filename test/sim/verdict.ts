// Completes a run's history with what only the simulator knows, and has the checker judge it.

import { checkHistory, describeAnomalies } from '../checker/check.js';
import type { Bookkeeping } from '../checker/history.js';
import type { Partition } from './partition-watch.js';
import { readStoredLog, recordsOf } from './stored-log.js';
import type { SimTopic, WorkloadParts } from './topic-workload.js';

export function judgeRun(parts: WorkloadParts, topics: readonly SimTopic[]): void {
  const { cluster, history, damage, trace, clocks } = parts;
  const finite = (limit: number) => (limit === Infinity ? undefined : Math.max(limit, 0));

  for (const { name, retentionMs, retentionBytes } of topics) {
    const partitions = damage.partitions.filter(({ topic }) => topic === name);
    const excusedBytes = Math.max(...partitions.map((partition) => excusedBytesOf(parts, partition)));
    const retention = {
      ms: finite(retentionMs - clocks.earlyByMs),
      bytes: finite(retentionBytes - excusedBytes),
    };

    history.topic(name, {
      replicas: cluster.states[0].topicsByName.get(name)?.settings.replicas,
      retention,
      bookkeeping: partitions.flatMap((partition) => bookkeepingOf(parts, partition)),
    });
  }

  for (const { topic, id, folder, holders } of damage.partitions) {
    for (const node of history.deletedTopics.has(topic) || !history.topics.has(topic) ? [] : holders) {
      const { startOffset, entries } = readStoredLog(cluster.machine(node).disk, folder);

      history.finalReplica({ topic, partition: id, node, startOffset, records: entries.flatMap(recordsOf) });
    }
  }

  damage.giveExcuses(history);

  const verdict = checkHistory(history);

  for (const [name, total] of Object.entries(verdict.totals)) {
    trace.add(`checked: ${name}`, total);
  }

  if (verdict.anomalies.length > 0) {
    trace.fail(describeAnomalies(verdict));
  }
}

/** Records whose loss is excused counted towards retention by size, but are not in the log that the checker rebuilds. */
function excusedBytesOf({ history, ledger, damage }: WorkloadParts, { folder }: Partition): number {
  return ledger
    .entriesOf(folder)
    .flatMap((entry) => (damage.isExcused(entry) ? entry.records : []))
    .reduce((total, { value }) => total + history.sends.get(value).storedBytes, 0);
}

function bookkeepingOf({ ledger }: WorkloadParts, { id, folder }: Partition): Bookkeeping[] {
  let offset = 0;

  return ledger.entriesOf(folder).flatMap(({ records, size, firstWrittenMs }) => {
    offset = records.length > 0 ? records.at(-1).offset + 1 : offset;

    return records.length > 0
      ? []
      : [{ partition: id, offset, storedBytes: size, writtenMs: firstWrittenMs }];
  });
}
