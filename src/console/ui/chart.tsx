// A line chart over time. Its legend gives the figures under the pointer or the arrow keys, or else the latest, as text.

import 'uplot/dist/uPlot.min.css';
import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { formatTime } from '../data/format.js';
import { useStore } from '../data/store.js';
import { theme } from '../shell/theme.js';

const HEIGHT = 150;
const FONT = '11px Inter, system-ui, sans-serif';

export interface Series {
  readonly label: string;
  readonly color: 'first' | 'second' | 'bad';

  /** One for each time. Null leaves a gap. */
  readonly values: readonly (number | null)[];
}

export interface ChartProps {
  readonly title: string;
  readonly timesMs: readonly number[];
  readonly series: readonly Series[];
  readonly format: (value: number) => string;

  /** The distances that the axis's marks may have, in rising order. Default: round decimal ones. */
  readonly steps?: number[];
}

/** A canvas knows neither variables nor `light-dark()`, so an element resolves them. */
function colorOf(element: HTMLElement, variable: string): string {
  element.style.color = `var(--${variable})`;

  return getComputedStyle(element).color;
}

function optionsOf(element: HTMLElement, { series, format, steps }: ChartProps): uPlot.Options {
  const axis = { font: FONT, stroke: colorOf(element, 'muted'), ticks: { show: false } };
  const clockOf = (timeMs: number, stepMs: number): string =>
    formatTime(timeMs).slice(11, stepMs < 60_000 ? 19 : 16);

  return {
    width: element.clientWidth,
    height: HEIGHT,
    ms: 1,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { y: { range: (_, __, max) => [0, Math.max(max * 1.1, steps ? 4 : 1)] } },
    axes: [
      {
        ...axis,
        size: 26,
        space: 52,
        grid: { show: false },
        values: (_, marks, __, ___, stepMs) => marks.map((mark) => clockOf(mark, stepMs)),
      },
      {
        ...axis,
        size: 62,
        space: 28,
        grid: { stroke: colorOf(element, 'line'), width: 1 },
        values: (_, marks) => marks.map(format),
        ...(steps && { incrs: steps }),
      },
    ],
    series: [
      {},
      ...series.map(({ color }) => {
        const stroke = colorOf(element, `chart-${color}`);
        const points: uPlot.Series.Points = { show: false, size: 4, fill: stroke, filter: lonePoints };

        return { stroke, width: 1.5, fill: stroke.replace(')', ', 0.08)'), points };
      }),
    ],
  };
}

/** A value between two gaps has no line to show it. */
function lonePoints(plot: uPlot, series: number): number[] {
  const values = Array.from(plot.data[series] ?? [], (value) => value ?? undefined);

  return [...values.keys()].filter(
    (place) => values[place] !== undefined && (values[place - 1] ?? values[place + 1]) === undefined,
  );
}

export function Chart(props: ChartProps): VNode {
  const { title, timesMs, series, format } = props;
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const [pointed, setPointed] = useState<number>();
  const shownTheme = useStore(theme);
  const data = [timesMs, ...series.map(({ values }) => values)] as unknown as uPlot.AlignedData;

  useLayoutEffect(() => {
    const element = holder.current as HTMLElement;
    const hooks = { setCursor: [({ cursor }: uPlot) => setPointed(cursor.idx ?? undefined)] };
    const made = new uPlot({ ...optionsOf(element, props), hooks }, data, element);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));

    plot.current = made;
    observer.observe(element);

    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [shownTheme, series.length]);

  useLayoutEffect(() => plot.current?.setData(data), [timesMs, series]);

  const onKeyDown = (event: KeyboardEvent): void => {
    const last = timesMs.length - 1;
    const from = pointed ?? last;
    const to = { ArrowLeft: from - 1, ArrowRight: from + 1, Home: 0, End: last }[event.key];

    if (to !== undefined && !event.altKey && !event.metaKey) {
      const place = Math.min(Math.max(to, 0), last);

      event.preventDefault();
      plot.current?.setCursor({ left: plot.current.valToPos(timesMs[place] ?? 0, 'x'), top: 0 });
      setPointed(place);
    }
  };

  const onBlur = (): void => plot.current?.setCursor({ left: -10, top: -10 });

  return (
    <figure class="chart card" aria-label={title} tabIndex={0} onKeyDown={onKeyDown} onBlur={onBlur}>
      <figcaption aria-live={pointed === undefined ? 'off' : 'polite'}>
        <h3>{title}</h3>
        <span class="muted grow">{pointed !== undefined && formatTime(timesMs[pointed] ?? 0).slice(11)}</span>
        {series.map(({ label, color, values }) => {
          const value = values.at(pointed ?? -1) ?? null;

          return (
            <span key={label} class={`legend ${color}`}>
              {label} <strong>{value === null ? '–' : format(value)}</strong>
            </span>
          );
        })}
      </figcaption>
      <div ref={holder} class="plot" aria-hidden="true" />
    </figure>
  );
}
