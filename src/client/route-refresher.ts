// With acks 0 no result ever corrects a route, so it is looked up again every few seconds: behind the sends while
// they go on, and ahead of the next one after a pause.

import { TowpathError } from '../base/error.js';
import { SECOND_MS } from '../base/units.js';
import { sleep } from '../base/wait.js';
import type { Router } from './router.js';
import type { TopicWriter } from './topic-writer.js';

const REFRESH_INTERVAL_MS = 3 * SECOND_MS;

export class RouteRefresher {
  private readonly topics = new Set<TopicWriter>();

  constructor(
    private readonly router: Router,
    private readonly stopped: AbortSignal,
  ) {}

  /** For a topic that has just been looked up. */
  keepFresh(topic: TopicWriter): void {
    if (!this.topics.has(topic)) {
      void this.refreshWhileInUse(topic);
    }
  }

  private async refreshWhileInUse(topic: TopicWriter): Promise<void> {
    this.topics.add(topic);

    do {
      await sleep(this.router.clock, REFRESH_INTERVAL_MS, this.stopped).catch(() => {});
    } while (topic.route.isInUse && (await this.refresh(topic)));

    this.topics.delete(topic);
    topic.route.isOutdated = true;
  }

  /** Returns whether sends may go on with the route. One that no node can confirm is still the best there is. */
  private async refresh(topic: TopicWriter): Promise<boolean> {
    const options = { signal: this.stopped, timeoutMs: REFRESH_INTERVAL_MS };

    topic.route.isInUse = false;

    try {
      topic.update(await this.router.locate(topic.route.topic, options));

      return true;
    } catch (error) {
      return TowpathError.from(error).retryable;
    }
  }
}
