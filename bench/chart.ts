// A workload's first figure as an SVG bar chart: a bar for each side's median, and a line over its range.

import { barX, plot, ruleY, text } from '@observablehq/plot';
import { parseHTML } from 'linkedom';
import { formatFigure } from '../src/cli/bench/figures.js';
import { firstFigureOf, type WorkloadResult } from './summary.js';
import { SUBJECT, SUBJECT_ON_KAFKA } from './system.js';

// An image cannot tell the colour of the page around it. These stand out from white and from black alike.
const INK = '#777c85';
const SUBJECT_FILL = '#2f81f7';
const OTHER_FILL = '#8b949e88';

const ROW_PIXELS = 34;
const MARGINS = { marginTop: 52, marginRight: 90, marginBottom: 44, marginLeft: 130 };

/** `isProvisional` marks a chart whose figures do not count, as it may be shown without its report. */
export function chartOf(result: WorkloadResult, isProvisional: boolean): string {
  const figure = firstFigureOf(result);
  const bars = result.sides.flatMap(({ side, figures }) => {
    const spread = figures[figure];

    return spread ? [{ side, ...spread }] : [];
  });
  const title = `${result.name}${isProvisional ? ' (these figures do not count)' : ''}\n${result.description}`;
  const svg = plot({
    document: parseHTML('<html></html>').document,
    width: 760,
    height: MARGINS.marginTop + bars.length * ROW_PIXELS + MARGINS.marginBottom,
    ...MARGINS,
    ariaLabel: title,
    x: {
      label: result.headings[figure],
      labelArrow: 'none',
      labelOffset: 38,
      grid: true,
      ticks: 5,
      zero: true,
    },
    y: { label: null, domain: bars.map(({ side }) => side), tickSize: 0, padding: 0.25 },
    marks: [
      text([title], {
        frameAnchor: 'top-left',
        dx: 8 - MARGINS.marginLeft,
        dy: 8 - MARGINS.marginTop,
        lineHeight: 1.3,
      }),
      barX(bars, {
        x: 'median',
        y: 'side',
        fill: ({ side }) => (side === SUBJECT || side === SUBJECT_ON_KAFKA ? SUBJECT_FILL : OTHER_FILL),
      }),
      ruleY(bars, { x1: 'min', x2: 'max', y: 'side', strokeWidth: 2, marker: 'tick' }),
      text(bars, {
        x: 'max',
        y: 'side',
        text: ({ median }) => formatFigure(median),
        textAnchor: 'start',
        dx: 8,
      }),
    ],
  });

  svg.setAttribute('xmlns', 'http://www.w3.org/2000/svg');
  svg.setAttribute('color', INK);
  svg.setAttribute('font-size', '13');

  return `${svg.outerHTML}\n`;
}
