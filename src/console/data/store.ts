// A value outside the tree of components, which redraws those that use it.

import { useLayoutEffect, useState } from 'preact/hooks';

export class Store<T> {
  private readonly listeners = new Set<(value: T) => void>();

  constructor(private current: T) {}

  get value(): T {
    return this.current;
  }

  set(value: T): void {
    this.current = value;
    this.listeners.forEach((listener) => listener(value));
  }

  /** Returns the way to stop. */
  listen(listener: (value: T) => void): () => void {
    this.listeners.add(listener);

    return () => void this.listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setSeen] = useState(store.value);

  useLayoutEffect(() => {
    setSeen(store.value);

    return store.listen(setSeen);
  }, [store]);

  return store.value;
}
