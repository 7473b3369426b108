// What the nodes' logs tell: who led what, which rare branches were taken, and whether a node met a bug.

import type { ProcessCluster } from '../e2e/process-cluster.js';
import { Tally } from './tally.js';

/** How messages begin that are reported even if they never came. Any other that comes is reported too. */
const RARE_BRANCHES = [
  'A damaged replica is whole again',
  'A log is damaged',
  'A replica cannot be opened',
  'A replica has stopped',
  'Cut a torn tail',
  "Installing the leader's snapshot",
  'The disk has room again',
  'The disk is nearly full',
  'The node cannot go on',
  'This node had another data directory before',
  'This node has a new data directory or no votes stored',
];

/** No fault excuses these. The last is how Node ends the report of an uncaught exception. */
const BUG = /InvariantError|TypeError|RangeError|ReferenceError|^Node\.js v\d/;

export interface Election {
  readonly node: number;
  readonly group: string;
  readonly term: number;
  readonly atMs: number;
}

function parse(
  line: string,
): { msg: string; time: string; group: string; term: number; leader: number } | undefined {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

export class NodeLogs {
  readonly messages = new Tally(RARE_BRANCHES);
  readonly elections: Election[] = [];
  readonly bugs: string[] = [];
  private readonly readLengths = new Map<number, number>();

  constructor(private readonly cluster: ProcessCluster) {}

  /** Takes in the lines that have come since the last call. */
  catchUp(): void {
    for (const node of this.cluster.ids) {
      const log = this.cluster.log(node);
      const length = log.lastIndexOf('\n') + 1;
      const lines = log.slice(this.readLengths.get(node) ?? 0, length).split('\n');

      this.readLengths.set(node, length);
      lines.filter((line) => line !== '').forEach((line) => this.take(node, line));
    }
  }

  /** The election with the highest term. */
  latestElection(group: string): Election | undefined {
    this.catchUp();

    return this.elections
      .filter((election) => election.group === group)
      .toSorted((first, second) => first.term - second.term)
      .at(-1);
  }

  private take(node: number, line: string): void {
    const entry = parse(line);
    const message = entry?.msg ?? '(a line that is not JSON)';

    this.messages.add(RARE_BRANCHES.find((beginning) => message.startsWith(beginning)) ?? message);

    if (BUG.test(line)) {
      this.bugs.push(`Node ${node} logged a bug: ${line.slice(0, 1000)}`);
    }

    if (entry?.msg === 'Leader changed' && entry.leader === node) {
      this.elections.push({ node, group: entry.group, term: entry.term, atMs: Date.parse(entry.time) });
    }
  }
}
