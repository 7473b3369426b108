// A node's housekeeping: retention, compaction, and dropping what no one needs any more.

import { SECOND_MS } from '../../base/units.js';
import { msUntilBeat, sleep } from '../../base/wait.js';
import type { Clock } from '../../env/clock.js';
import type { Metadata } from '../../metadata/metadata.js';
import { hasTurn } from '../../replication/tuning.js';
import type { Transactions } from '../transactions.js';
import type { Replicas } from './replicas.js';

const SWEEP_INTERVAL_MS = SECOND_MS;

/** Runs until the signal is aborted. A replica that rests is swept only as often as it ticks. */
export async function sweep(
  clock: Clock,
  metadata: Metadata,
  replicas: Replicas,
  transactions: Transactions,
  signal: AbortSignal,
): Promise<void> {
  let lastSweepMs = clock.monotonicMs();

  for (;;) {
    await sleep(clock, msUntilBeat(clock, SWEEP_INTERVAL_MS), signal);
    metadata.compact();
    transactions.startCoordinators();

    const nowMs = clock.monotonicMs();
    const swept = replicas
      .all()
      .filter(({ group }) => !group.isResting || hasTurn(group.id, lastSweepMs, nowMs));

    lastSweepMs = nowMs;

    // Running a restore again may yet lengthen the retention of what it has brought.
    const mayExpire = !metadata.state.isRestoring;

    for (const replica of swept) {
      replica.sweep();
      replica.forgetSubscriptions((id) => metadata.state.isSubscriptionDeleted(id));

      if (mayExpire) {
        replica.upkeep.sweep();
      }
    }

    const due = swept.filter((replica) => mayExpire && replica.upkeep.isDue);

    // Retention may have been lengthened while this node was away, so nothing is removed on old settings.
    if (due.length > 0 && !(await metadata.refresh(signal)).isStale) {
      due.forEach((replica) => replica.upkeep.run());
    }

    await replicas.removeLeftovers(signal);
  }
}
