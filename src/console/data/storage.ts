// What the browser keeps for the console.

/** A browser that is set to keep nothing throws at the mere mention of its storage. */
export function withStorage<T>(
  kind: 'localStorage' | 'sessionStorage',
  use: (storage: Storage) => T,
): T | undefined {
  try {
    return use(window[kind]);
  } catch {
    return undefined;
  }
}
