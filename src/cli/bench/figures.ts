// How measured figures are written for people.

export const LATENCY_MEANING =
  "Latency is that of one send call, from filling in its records' bytes to their acknowledgement, with the window " +
  'full. It includes the wait behind earlier sends, so it grows with the window and is not that of an idle system.';

const THREE_DIGITS = new Intl.NumberFormat('en-US', { maximumSignificantDigits: 3 });

/** Three significant digits, as no run repeats more closely than that. */
export function formatFigure(figure: number): string {
  return THREE_DIGITS.format(figure);
}
