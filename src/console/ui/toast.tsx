// Short reports of what an action did.

import type { VNode } from 'preact';
import { TowpathError } from '../../base/error.js';
import { inConsoleWords } from '../data/refusal.js';
import { Store, useStore } from '../data/store.js';
import { IconButton } from './button.js';
import { Icon } from './icon.js';

const MAX_TOASTS = 3;
const SHOWN_MS = 5000;

interface Toast {
  readonly id: number;
  readonly text: string;
  readonly tone: 'good' | 'bad';
}

const toasts = new Store<readonly Toast[]>([]);
let lastId = 0;

function dismiss(id: number): void {
  toasts.set(toasts.value.filter((shown) => shown.id !== id));
}

/** Bad news stays until it is dismissed. */
export function toast(text: string, tone: Toast['tone'] = 'good'): void {
  const id = (lastId += 1);

  toasts.set([...toasts.value, { id, text, tone }].slice(-MAX_TOASTS));

  if (tone === 'good') {
    setTimeout(() => dismiss(id), SHOWN_MS);
  }
}

/** The text for a change that failed, which must not hide that it may have been made. */
export function failureText(thrown: unknown): string {
  const { message, outcome } = TowpathError.from(thrown);
  const text = inConsoleWords(message);

  return outcome === 'unknown' ? `${text} It may have taken effect all the same.` : text;
}

/** Runs an action that has no form, and shows its failure, or else `done`. It never rejects. */
export async function attempt(action: () => Promise<unknown>, done?: string): Promise<void> {
  try {
    await action();

    if (done !== undefined) {
      toast(done);
    }
  } catch (error) {
    toast(failureText(error), 'bad');
  }
}

export function Toasts(): VNode {
  return (
    <div class="toasts" aria-live="polite">
      {useStore(toasts).map(({ id, text, tone }) => (
        <div key={id} class={`toast ${tone}`}>
          <Icon name={tone === 'good' ? 'good' : 'alert'} />
          <span>{text}</span>
          <IconButton icon="close" label="Dismiss" onClick={() => dismiss(id)} />
        </div>
      ))}
    </div>
  );
}
