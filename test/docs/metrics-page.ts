// The table of docs/metrics.md, as it follows from src/api/metric-table.ts.

import { HISTOGRAMS, isCounter, METRIC_NAMES, METRICS } from '../../src/api/metric-table.js';
import { markdownOf, pageWith, tableOf } from './generated-parts.js';

export const METRICS_PAGE = 'docs/metrics.md';

function rowOf(name: string, type: string, labels: readonly string[], help: string): string[] {
  return [`\`${name}\``, type, labels.map((label) => `\`${label}\``).join(', '), markdownOf(help)];
}

export function metricsPage(): Promise<string> {
  const rows = METRIC_NAMES.map((name) => {
    const [help, { labels }] = METRICS[name];

    return rowOf(name, isCounter(name) ? 'counter' : 'gauge', labels, help);
  });
  const histograms = Object.entries(HISTOGRAMS).map(([name, help]) => rowOf(name, 'histogram', [], help));

  return pageWith(METRICS_PAGE, {
    metrics: tableOf(['Metric', 'Type', 'Labels', 'Meaning'], [...rows, ...histograms]),
  });
}
