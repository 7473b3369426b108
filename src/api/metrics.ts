// Serves the metrics of metric-table.ts in Prometheus's format, and takes the measurements that the broker does not.

import { monitorEventLoopDelay } from 'node:perf_hooks';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { Coalescer } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import type { Readings } from '../broker/monitor/readings.js';
import {
  HISTOGRAMS,
  isCounter,
  METRIC_NAMES,
  type MetricName,
  METRICS,
  type Sample,
} from './metric-table.js';
import type { UnprotectedClients } from './unprotected-clients.js';

const BUCKETS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10];

/** The event loop is looked at this often, and that much of each delay is no delay. */
const LOOP_RESOLUTION_MS = 50;
const LOOP_WINDOW_MS = 30 * SECOND_MS;

function register(registry: Registry, name: MetricName, samples: readonly Sample[]): void {
  const [help, { labels }] = METRICS[name];
  const options = { name: `towpath_${name}`, help, labelNames: labels, registers: [registry] };
  const metric: Pick<Counter, 'inc'> = isCounter(name) ? new Counter(options) : new Gauge(options);

  for (const [labelValues, value] of samples) {
    metric.inc(Object.fromEntries(labels.map((label, place) => [label, labelValues[place]])), value);
  }
}

export class Metrics {
  private readonly registry = new Registry();
  private readonly writeSeconds = this.histogram('write_seconds');
  private readonly syncSeconds = this.histogram('fsync_seconds');
  private readonly loop = monitorEventLoopDelay({ resolution: LOOP_RESOLUTION_MS });

  /** The longest delay of the window before, so that any number of scrapers see the same stall. */
  private earlierLoopMaxNs = 0;
  private loopTimer: NodeJS.Timeout | undefined;

  /** Scrapes at one time share the work. */
  private readonly scrapes = new Coalescer(() => this.render());
  private text = '';
  private read: (() => Promise<Readings>) | undefined;

  readonly contentType = this.registry.contentType;

  readonly observeWrite = (elapsedMs: number): void => this.writeSeconds.observe(elapsedMs / SECOND_MS);
  readonly observeSync = (elapsedMs: number): void => this.syncSeconds.observe(elapsedMs / SECOND_MS);

  constructor(private readonly unprotected?: UnprotectedClients) {}

  /** Until then, a scrape has only the histograms, and says that there is no quorum. */
  watch(read: () => Promise<Readings>): void {
    this.read = read;
    this.loop.enable();
    this.loopTimer = setInterval(() => this.turnLoopWindow(), LOOP_WINDOW_MS);
  }

  async scrape(): Promise<string> {
    await this.scrapes.run();

    return this.text;
  }

  close(): void {
    this.loop.disable();
    clearInterval(this.loopTimer);
  }

  private histogram(name: keyof typeof HISTOGRAMS): Histogram {
    const help = HISTOGRAMS[name];

    return new Histogram({ name: `towpath_${name}`, help, buckets: BUCKETS, registers: [this.registry] });
  }

  private turnLoopWindow(): void {
    this.earlierLoopMaxNs = this.loop.max;
    this.loop.reset();
  }

  /** A new registry for each scrape, so that what has been deleted drops out. */
  private async render(): Promise<void> {
    const readings = await this.read?.();
    const registry = Registry.merge([this.registry]);
    const loopMaxMs = Math.max(this.earlierLoopMaxNs, this.loop.max) / 1e6;

    if (readings === undefined) {
      register(registry, 'has_quorum', [[[], 0]]);
    } else {
      const scrape = {
        ...readings,
        loopDelayMs: Math.max(loopMaxMs - LOOP_RESOLUTION_MS, 0),
        unprotected: this.unprotected?.counts ?? [],
      };

      for (const name of METRIC_NAMES) {
        const [, { samples }] = METRICS[name];

        register(registry, name, samples(scrape));
      }
    }

    this.text = await registry.metrics();
  }
}
