// Makes a double click, a key that is pressed twice and a key that is held down count as one press.
//
// The first press often changes what the second would hit: a dialog opens and takes the focus, a row moves up into the
// place of one that has gone, or a form is filled in anew. So the rule is kept for the whole page, and not by each button.

/** A usual double click takes no longer, and nobody has read anything new by then. */
export const REPEAT_MS = 500;

export function ignoreRepeatedPresses(): void {
  let lastKeyPressMs = -Infinity;
  let lastClickMs = -Infinity;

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
    const { detail: clickCount, timeStamp, target, isTrusted } = event;

    // A script's clicks have the count 0 too, and each of them is meant.
    if (!isTrusted) {
      return;
    }

    const sinceMs = timeStamp - (clickCount === 0 ? lastKeyPressMs : lastClickMs);
    const isRepeat = clickCount === 2 || (clickCount !== 1 && sinceMs < REPEAT_MS);

    // Only a press that counts begins a wait, or whoever keeps on pressing would never be heard.
    if (!isRepeat) {
      lastKeyPressMs = clickCount === 0 ? timeStamp : -Infinity;
      lastClickMs = timeStamp;
    } else if (target instanceof Element && target.closest('button') !== null) {
      event.preventDefault();
      event.stopPropagation();
    }
  };

  addEventListener('keydown', onKeyDown, { capture: true });
  addEventListener('input', forget, { capture: true });
  addEventListener('click', onClick, { capture: true });
}
