// What one application uses, as this node knows it, against its limits.

import { TowpathError } from '../base/error.js';
import type { NodeId } from '../base/ids.js';
import type { Clock } from '../env/clock.js';
import { adviceOn, describeLimit } from '../metadata/access/quota.js';
import { type LimitName, type Limits, QUOTA_SETTINGS } from '../settings/quota.js';
import { Throttle } from './throttle.js';

export type RateName = 'publishRate' | 'readRate';

/** A socket, or an HTTP/2 session. */
export interface Connection {
  readonly destroyed: boolean;
  once(event: 'close', listener: () => void): unknown;
}

export class Account {
  limits: Limits = QUOTA_SETTINGS.defaults;

  readonly publishRate: Throttle;
  readonly readRate: Throttle;

  /** In the whole cluster: as it was last added up, and what this node has appended since. It is added up only while there is a quota. */
  storedBytes = 0;

  readonly connections = new Set<Connection>();
  readonly peerConnections = new Map<NodeId, number>();
  private readonly refusalCounts = { storage: 0, connections: 0 };

  constructor(
    clock: Clock,
    readonly name: string,
  ) {
    this.publishRate = new Throttle(clock, () => this.limits.publishRate);
    this.readRate = new Throttle(clock, () => this.limits.readRate);
  }

  /** How often it has been slowed or refused. Partitions are refused by the metadata's leader, which keeps no count. */
  hitCountOf(name: LimitName): number {
    const { publishRate, readRate, refusalCounts } = this;

    return {
      publishRate: publishRate.hitCount,
      readRate: readRate.hitCount,
      partitions: NaN,
      ...refusalCounts,
    }[name];
  }

  /** Counts a connection from its first call until it closes. It throws if that is one too many. */
  connect(connection: Connection): void {
    const { connections, peerConnections } = this;

    if (connections.has(connection) || connection.destroyed) {
      return;
    }

    const count = [...peerConnections.values()].reduce((total, each) => total + each, connections.size);

    if (count >= this.limits.connections) {
      this.refuse('connections', 'uses them all. Share one client in each program');
    }

    connections.add(connection);
    connection.once('close', () => connections.delete(connection));
  }

  /** The batch that passes the limit is the last to be taken. */
  checkHasStorage(): void {
    if (this.storedBytes >= this.limits.storage) {
      this.refuse('storage', 'has filled it. Delete a topic or shorten a retention');
    }
  }

  /** For a call that cannot be slowed. */
  throttled(name: RateName, retryAfterMs: number): TowpathError {
    this[name].hitCount += 1;

    return new TowpathError(
      'THROTTLED',
      `${describeLimit(this.name, name, this.limits)}, and is past it. Try again later, ${adviceOn(this.name, name)}`,
      { retryAfterMs },
    );
  }

  private refuse(name: 'storage' | 'connections', rest: string): never {
    this.refusalCounts[name] += 1;

    throw new TowpathError(
      'QUOTA_EXCEEDED',
      `${describeLimit(this.name, name, this.limits)}, and ${rest}, ${adviceOn(this.name, name)}`,
    );
  }
}
