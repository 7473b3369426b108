// Light or dark: the system's choice, until the user makes another.

import { withStorage } from '../data/storage.js';
import { Store } from '../data/store.js';

const STORAGE_KEY = 'towpath-theme';
const system = matchMedia('(prefers-color-scheme: dark)');

type Theme = 'light' | 'dark';

export const theme = new Store<Theme>('light');

function systemTheme(): Theme {
  return system.matches ? 'dark' : 'light';
}

function show(chosen: Theme): void {
  document.documentElement.dataset['theme'] = chosen;
  theme.set(chosen);
}

function showSaved(): void {
  const saved = withStorage('localStorage', (storage) => storage.getItem(STORAGE_KEY));

  show(saved === 'light' || saved === 'dark' ? saved : systemTheme());
}

/** Switching back to what the system has follows the system again. */
export function switchTheme(): void {
  const chosen = theme.value === 'dark' ? 'light' : 'dark';

  withStorage('localStorage', (storage) =>
    chosen === systemTheme() ? storage.removeItem(STORAGE_KEY) : storage.setItem(STORAGE_KEY, chosen),
  );
  show(chosen);
}

export function startTheme(): void {
  system.addEventListener('change', showSaved);
  showSaved();
}
