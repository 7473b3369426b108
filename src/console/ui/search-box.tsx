// A search box whose text lives in the URL. Read it with `useQuery`.

import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { setQuery, useQuery, useUrl } from '../shell/router.js';
import { Icon } from './icon.js';

const TYPING_PAUSE_MS = 150;

interface SearchBoxProps {
  readonly label: string;

  /** The query's parameter. Default: `prefix`. */
  readonly name?: string;
}

export function SearchBox({ label, name = 'prefix' }: SearchBoxProps): VNode {
  const inUrl = useQuery(name);
  const { pathname } = useUrl();
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<number | undefined>(undefined);

  // What the box last wrote to the URL or took from it. Only a change from elsewhere, such as Back, may replace its text.
  const agreed = useRef('');

  useLayoutEffect(() => {
    if (input.current && inUrl !== agreed.current) {
      agreed.current = inUrl;
      input.current.value = inUrl;
    }
  }, [inUrl]);

  useLayoutEffect(() => () => clearTimeout(timer.current), [pathname]);

  const search = (): void => {
    const text = input.current?.value.trim() ?? '';
    const before = agreed.current;

    if (text !== before) {
      agreed.current = text;

      // One search is one step in the history, however many letters it has.
      setQuery({ [name]: text }, { replace: before !== '' });
    }
  };

  const onInput = (): void => {
    clearTimeout(timer.current);
    timer.current = setTimeout(search, TYPING_PAUSE_MS);
  };

  return (
    <div class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        spellcheck={false}
        onInput={onInput}
      />
    </div>
  );
}
