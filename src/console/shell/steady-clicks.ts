// Keeps the page still while a control is pressed. A browser drops a click whose control moves between the press and the
// release, as a button does when an error above it clears, or when a refresh adds a row.

import { options } from 'preact';

const CONTROLS = 'a, button, label, summary, input[type="checkbox"]';

/** No release comes after a link is dragged or a menu opens. */
const MAX_HOLD_MS = 3000;

export function startSteadyClicks(): void {
  let pendingRender: (() => void) | undefined;
  let holdTimer: number | undefined;

  const renderUnlessHeld = (): void => {
    const render = pendingRender;

    if (holdTimer === undefined) {
      pendingRender = undefined;
      render?.();
    }
  };

  // The browser has chosen the click's target by now, and its handler must see what the press changed.
  const release = (): void => {
    clearTimeout(holdTimer);
    holdTimer = undefined;
    renderUnlessHeld();
  };

  const hold = ({ button, target }: MouseEvent): void => {
    if (button === 0 && target instanceof Element && target.closest(CONTROLS)) {
      holdTimer ??= setTimeout(release, MAX_HOLD_MS);
    }
  };

  options.debounceRendering = (render) => {
    pendingRender = render;
    queueMicrotask(renderUnlessHeld);
  };

  // Not pointer events: after a tap, those are over before the focus moves.
  addEventListener('mousedown', hold, { capture: true });
  addEventListener('mouseup', release, { capture: true });
}
