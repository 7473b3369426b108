// Who still comes without TLS or without credentials while those are optional, and would be refused in the next round.

import { MINUTE_MS } from '../base/units.js';
import { every } from '../base/wait.js';
import type { Clock, Timer } from '../env/clock.js';
import type { Logger } from '../env/logger.js';

/** For each lack. The hosts beyond these share one entry. */
const MAX_HOSTS = 256;
const OTHER_HOSTS = 'others';

const WARNINGS = {
  tls: 'A client connects without TLS, and will be refused once that is required',
  'access-control': 'A client calls without credentials, and will be refused once those are required',
};

type Lack = keyof typeof WARNINGS;

const LACKS = Object.keys(WARNINGS) as Lack[];

interface Visits {
  /** What the latest was for. */
  use: string;
  openCount: number;

  /** Whether one has ended since the last reminder. */
  isRecent: boolean;
}

export class UnprotectedClients {
  private readonly hosts: Record<Lack, Map<string, Visits>> = { tls: new Map(), 'access-control': new Map() };
  private reminders: Timer | undefined;

  constructor(
    private readonly clock: Clock,
    private readonly logger: Logger,
  ) {}

  /** The hosts that have such a connection or call open, or had one in the last minute or two. */
  get counts(): [Lack, number][] {
    return LACKS.map((lack) => [lack, this.hosts[lack].size]);
  }

  /** A host is logged at once, and then each minute while it goes on. Returns what to call when this visit ends. */
  enter(lack: Lack, host: string, use: string): () => void {
    const hosts = this.hosts[lack];
    const key = hosts.has(host) || hosts.size < MAX_HOSTS ? host : OTHER_HOSTS;
    const visits = hosts.get(key) ?? { use, openCount: 0, isRecent: false };

    if (!hosts.has(key)) {
      hosts.set(key, visits);
      this.logger.warn({ client: key, use }, WARNINGS[lack]);
    }

    visits.use = use;
    visits.openCount += 1;
    this.reminders ??= every(this.clock, MINUTE_MS, () => LACKS.forEach((each) => this.remind(each)));

    return () => {
      visits.openCount -= 1;
      visits.isRecent = true;
    };
  }

  close(): void {
    this.reminders?.cancel();
  }

  private remind(lack: Lack): void {
    for (const [client, visits] of this.hosts[lack]) {
      if (visits.openCount > 0 || visits.isRecent) {
        visits.isRecent = false;
        this.logger.warn({ client, use: visits.use }, WARNINGS[lack]);
      } else {
        this.hosts[lack].delete(client);
      }
    }
  }
}
