// Watches the attempts on one Produce stream. A frozen node closes no socket, and the cluster replaces it long
// before a ping gives up on it. From here it looks just like a slow leader, which must not be left, so another
// node is asked who leads.

import { TowpathError } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import { SECOND_MS } from '../../base/units.js';
import { sleep } from '../../base/wait.js';
import type { Attempt } from './attempt.js';
import type { Route } from './route.js';
import type { Connection, Router } from '../connection/router.js';

/** No election ends sooner after a leader falls silent. */
const SILENCE_MS = SECOND_MS;
const ASK_INTERVAL_MS = 200;
const ASK_TIMEOUT_MS = SECOND_MS;

export class SilenceWatch {
  private isWatching = false;

  constructor(
    private readonly router: Router,
    private readonly connection: Connection,
    private readonly stopped: AbortSignal,

    /** The stream's attempts that have no answer, oldest first. */
    private readonly unanswered: () => Attempt[],
  ) {}

  /** Watches until no attempt is left. One that is better sent elsewhere fails with an unknown outcome. */
  start(): void {
    if (!this.isWatching) {
      void this.watch();
    }
  }

  /** One timer serves all attempts, so a stream that answers pays for one a second. */
  private async watch(): Promise<void> {
    const { clock, linkClock } = this.router;

    this.isWatching = true;

    for (
      let [oldest] = this.unanswered();
      oldest !== undefined && !this.stopped.aborted;
      [oldest] = this.unanswered()
    ) {
      const remainingMs = Math.ceil(oldest.sentMs + SILENCE_MS - linkClock.monotonicMs());

      if (remainingMs <= 0) {
        await this.askAnotherNode();
      }

      await sleep(clock, remainingMs > 0 ? remainingMs : ASK_INTERVAL_MS, this.stopped).catch(() => {});
    }

    this.isWatching = false;
  }

  private async askAnotherNode(): Promise<void> {
    const { router, connection } = this;

    // This also dials the other nodes, so that there is one to ask next time.
    router.demote(connection);

    const other = router.working().find(({ nodeId }) => nodeId !== connection.nodeId);
    const routes = new Set(this.unanswered().map(({ route }) => route));
    const limits = { signal: this.stopped, timeoutMs: ASK_TIMEOUT_MS };

    if (other === undefined) {
      return;
    }

    await Promise.all(
      [...routes].map((route) =>
        router.locateOn(other, route.topic, limits).then(
          ({ leaders }) => this.followLeaders(route, leaders),
          (error: unknown) => router.noteFailure(other, error),
        ),
      ),
    );
  }

  private followLeaders(route: Route, leaders: readonly NodeId[]): void {
    const { nodeId: silentNode, address } = this.connection;
    const connected = new Set(this.router.working().map(({ nodeId }) => nodeId));
    const failure = new TowpathError('UNAVAILABLE', `${address} does not answer, and another node leads.`, {
      outcome: 'unknown',
    });

    // Partitions with nothing on its way need not meet the silence for themselves.
    route.leaders = route.leaders.map((known, partition) =>
      known === silentNode ? leaders[partition] || known : known,
    );

    for (const attempt of this.unanswered()) {
      const { route: attempted, batch, believedLeader } = attempt;
      const leader = leaders[batch.partition] || silentNode;

      // A node that only passes the batch on to the right leader is left for nothing less than a direct way there.
      const hasBetterWay = leader !== silentNode && (leader !== believedLeader || connected.has(leader));

      if (attempted === route && hasBetterWay) {
        attempt.noteLeader(leader);
        attempt.reject(failure);
      }
    }
  }
}
