// Makes a double click, a key that is pressed twice and a key that is held down count as one press.
//
// The first press often changes what the second would hit: a dialog opens and takes the focus, a row moves up into the
// place of one that has gone, or a form is filled in anew. So the rule is kept for the whole page, and not by each button.

/** A usual double click takes no longer, and nobody has read anything new by then. */
export const REPEAT_MS = 500;

export function ignoreRepeatedPresses(): void {
  let lastKeyPressMs = -Infinity;

  const forget = (): void => {
    lastKeyPressMs = -Infinity;
  };

  const onKeyDown = ({ key, repeat, timeStamp }: KeyboardEvent): void => {
    if (key !== 'Enter' && key !== ' ') {
      forget();
    } else if (key === 'Enter' && repeat) {
      lastKeyPressMs = timeStamp;
    }
  };

  // A key presses a button by a click whose count is 0. So does Enter in a field, on the button that submits.
  const onClick = (event: MouseEvent): void => {
    const { detail: clickCount, timeStamp, target } = event;
    const isRepeat = clickCount === 0 ? timeStamp - lastKeyPressMs < REPEAT_MS : clickCount > 1;

    lastKeyPressMs = clickCount === 0 ? timeStamp : -Infinity;

    if (isRepeat && target instanceof Element && target.closest('button') !== null) {
      event.preventDefault();
      event.stopPropagation();
    }
  };

  addEventListener('keydown', onKeyDown, { capture: true });
  addEventListener('input', forget, { capture: true });
  addEventListener('click', onClick, { capture: true });
}
