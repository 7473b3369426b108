// Judges what a forwarding subscription left in its target topic.

import { Anomalies } from './anomalies.js';
import type { GroupCircumstances } from './check-group.js';
import type { Place } from './group-history.js';

export interface Forwarding {
  readonly topic: string;

  /**
   * The target's records, each partition's in order, with the places that they came from. Where the target gains partitions,
   * only those of one `line`, which is their key, keep their order.
   */
  readonly forwarded: readonly (Place & { readonly copyPartition: number; readonly line?: string })[];

  /** The subscription's dead letters. */
  readonly unforwarded: readonly Omit<Place, 'value'>[];
}

export function checkForwarding(
  { topic, forwarded, unforwarded }: Forwarding,
  { replicas, wasOvertaken }: GroupCircumstances,
) {
  const anomalies = new Anomalies();
  const nameOf = ({ partition, offset }): string => `${topic}/${partition}: offset ${offset}`;
  const values = new Map<string, string>();
  const lastOffsets = new Map<string, number>();
  const dead = new Set(unforwarded.map(nameOf));

  for (const record of forwarded) {
    const path = `${record.partition} ${record.copyPartition} ${record.line}`;

    if (values.has(nameOf(record))) {
      anomalies.add('duplicate', `${nameOf(record)} was forwarded twice.`);
    } else if (record.offset < lastOffsets.get(path)) {
      anomalies.add('handled-out-of-order', `${nameOf(record)} was forwarded after a later one.`);
    }

    values.set(nameOf(record), record.value);
    lastOffsets.set(path, record.offset);
  }

  for (const { partition, records } of replicas) {
    for (const { offset, value } of records) {
      const name = nameOf({ partition, offset });

      if (value !== (values.get(name) ?? value)) {
        anomalies.add('wrong-message-delivered', `${name} was forwarded as ${values.get(name)}.`);
      } else if (!values.has(name) && !dead.has(name) && !wasOvertaken) {
        anomalies.add('message-unhandled', `${name} was neither forwarded nor dead-lettered.`);
      }
    }
  }

  return {
    anomalies: anomalies.described,
    counts: anomalies.counts,
    totals: { forwarded: forwarded.length },
  };
}
