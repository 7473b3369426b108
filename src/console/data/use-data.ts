// Loads what a view shows, keeps it fresh, and abandons a call whose answer is no longer wanted.

import { useEffect, useRef, useState } from 'preact/hooks';
import { isDenial, TowpathError } from '../../base/error.js';

export interface Data<T> {
  /** The last answer, which outlasts a refresh that fails for a passing reason. */
  readonly value: T | undefined;
  readonly error: TowpathError | undefined;

  /** Loads again now. It resolves when the answer is in, and never rejects. */
  readonly reload: () => Promise<void>;
}

interface DataOptions {
  /** The pause between an answer and the next call, while the page is in view. 0 for none. Default: 5 seconds. */
  readonly pollMs?: number;

  /** Shows the last answer until that for new `inputs` is in, so that a search does not flicker. Default: false. */
  readonly keep?: boolean;
}

interface Result<T> {
  readonly key: string;
  readonly value?: T | undefined;
  readonly error?: TowpathError;
}

/** Asking again would not help, and each denial is an entry in the audit log. */
export function isFinal(error: TowpathError): boolean {
  return isDenial(error) || /^INVALID_|_NOT_FOUND$/.test(error.reason);
}

/** `inputs` are the plain values that `load` depends on. */
export function useData<T>(
  load: (signal: AbortSignal) => Promise<T>,
  inputs: readonly (string | number | bigint | boolean | undefined)[],
  { pollMs = 5000, keep = false }: DataOptions = {},
): Data<T> {
  const key = JSON.stringify(inputs.map(String));
  const [result, setResult] = useState<Result<T>>({ key });
  const latestLoad = useRef(load);
  const refresh = useRef(async () => {});

  latestLoad.current = load;

  useEffect(() => {
    let controller = new AbortController();
    let timer: number | undefined;

    const stop = (): void => {
      controller.abort();
      clearTimeout(timer);
    };

    const poll = (): void => {
      timer = setTimeout(() => (document.hidden ? poll() : void run()), pollMs);
    };

    const run = async (): Promise<void> => {
      stop();
      controller = new AbortController();

      const { signal } = controller;
      const next: Result<T> = await latestLoad.current(signal).then(
        (value) => ({ key, value }),
        (error: unknown) => ({ key, error: TowpathError.from(error) }),
      );
      const isOver = next.error !== undefined && isFinal(next.error);

      if (!signal.aborted) {
        setResult((last) =>
          next.error && !isOver && last.key === key ? { ...next, value: last.value } : next,
        );

        if (pollMs > 0 && !isOver) {
          poll();
        }
      }
    };

    refresh.current = run;
    void run();

    return () => {
      refresh.current = async () => {};
      stop();
    };
  }, [key, pollMs]);

  const isCurrent = result.key === key;

  return {
    value: isCurrent || keep ? result.value : undefined,
    error: isCurrent ? result.error : undefined,
    reload: () => refresh.current(),
  };
}
