// The charts of the cluster, a topic or a subscription, over the span that the URL names.

import type { VNode } from 'preact';
import { parseDuration } from '../../base/units.js';
import type { GetMetricHistoryResponse, MetricPoint } from '../../gen/towpath/v1/monitor_pb.js';
import { api } from '../data/api.js';
import { formatBytes } from '../../base/rough-size.js';
import { formatCompact, formatSpan, numbered } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { setQuery, useQuery } from '../shell/router.js';
import { Chart, type ChartProps, type Series } from './chart.js';
import { Loaded } from './loaded.js';
import { Notice } from './page.js';
import { Segments } from './tabs.js';

const SPANS = { '5m': '5 min', '15m': '15 min', '1h': '1 h', '6h': '6 h', '24h': '24 h' };
const DEFAULT_SPAN = '15m';
const POLL_MS = 10_000;

const BYTE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
const SPAN_STEPS = [
  '1ms 2ms 5ms 10ms 20ms 50ms 100ms 200ms 500ms 1s 2s 5s 10s 30s',
  '1m 2m 5m 10m 30m 1h 2h 6h 12h 1d 2d 5d 10d 30d 100d 1000d',
].flatMap((steps) => steps.split(' ').map(parseDuration));

type Figure = Exclude<keyof MetricPoint, `$${string}` | 'timeMs'>;

interface Plan extends Pick<ChartProps, 'title' | 'format' | 'steps'> {
  readonly lines: readonly (readonly [string, Figure, Series['color']])[];
}

const CHARTS = {
  messages: {
    title: 'Messages a second',
    format: formatCompact,
    lines: [
      ['In', 'messagesInPerSecond', 'first'],
      ['Out', 'messagesOutPerSecond', 'second'],
    ],
  },
  bytes: {
    title: 'Bytes a second',
    format: formatBytes,
    steps: BYTE_STEPS,
    lines: [
      ['In', 'bytesInPerSecond', 'first'],
      ['Out', 'bytesOutPerSecond', 'second'],
    ],
  },
  lag: { title: 'Lag', format: formatCompact, lines: [['Messages', 'lag', 'first']] },
  lagTime: {
    title: 'Oldest unsettled message',
    format: formatSpan,
    steps: SPAN_STEPS,
    lines: [['Age', 'lagMs', 'first']],
  },
  pushes: {
    title: 'Pushes a second',
    format: formatCompact,
    lines: [
      ['Delivered', 'pushSuccessesPerSecond', 'first'],
      ['Failed', 'pushFailuresPerSecond', 'bad'],
    ],
  },
  pushDelay: {
    title: 'Push delay',
    format: formatSpan,
    steps: SPAN_STEPS,
    lines: [['Mean', 'pushDelayMs', 'second']],
  },
  deadLetters: {
    title: 'Dead letters a second',
    format: formatCompact,
    lines: [['Given up', 'deadLettersPerSecond', 'bad']],
  },
} satisfies Record<string, Plan>;

interface HistoryChartsProps {
  readonly title: string;
  readonly charts: readonly (keyof typeof CHARTS)[];

  /** Default: the whole cluster. */
  readonly topic?: string;
  readonly subscription?: string;
}

function chartOf({ lines, ...plan }: Plan, { points }: GetMetricHistoryResponse): VNode {
  const series = lines.map(([label, figure, color]) => ({
    label,
    color,
    values: points.map((point) => point[figure] ?? null),
  }));

  return (
    <Chart key={plan.title} {...plan} timesMs={points.map(({ timeMs }) => Number(timeMs))} series={series} />
  );
}

export function HistoryCharts({ title, charts, topic, subscription }: HistoryChartsProps): VNode {
  const asked = useQuery('span');
  const span = Object.hasOwn(SPANS, asked) ? asked : DEFAULT_SPAN;
  const data = useData(
    (signal) =>
      api.admin.getMetricHistory({ topic, subscription, durationMs: parseDuration(span) }, { signal }),
    [topic, subscription, span],
    { pollMs: POLL_MS, keep: true },
  );

  return (
    <section class="stack" aria-label={title}>
      <div class="row">
        <h2 class="grow">{title}</h2>
        <Segments<string>
          label="Span"
          options={SPANS}
          value={span}
          onChange={(next) => setQuery({ span: next })}
        />
      </div>
      <Loaded data={data}>
        {(history) => (
          <>
            {history.missingNodes.length > 0 && (
              <Notice tone="warn">
                These figures are incomplete, because {numbered('node', history.missingNodes)} did not answer.
                Lag also leaves out any partition without a leader.
              </Notice>
            )}
            <div class="columns">{charts.map((name) => chartOf(CHARTS[name], history))}</div>
          </>
        )}
      </Loaded>
    </section>
  );
}
