// A search box whose text lives in the URL. Read it with `useQuery`.

import type { VNode } from 'preact';
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import { setQuery, useQuery } from '../shell/router.js';
import { Icon } from './icon.js';

const TYPING_PAUSE_MS = 150;

interface SearchBoxProps {
  readonly label: string;

  /** The query's parameter. Default: `prefix`. */
  readonly name?: string;
}

export function SearchBox({ label, name = 'prefix' }: SearchBoxProps): VNode {
  const inUrl = useQuery(name);
  const [text, setText] = useState(inUrl);

  useLayoutEffect(() => setText((typed) => (typed.trim() === inUrl ? typed : inUrl)), [inUrl]);

  // One search is one step in the history, however many letters it has.
  useEffect(() => {
    const { pathname } = location;
    const timer = setTimeout(() => {
      if (text.trim() !== inUrl && location.pathname === pathname) {
        setQuery({ [name]: text.trim() }, { replace: inUrl !== '' });
      }
    }, TYPING_PAUSE_MS);

    return () => clearTimeout(timer);
  }, [text, inUrl, name]);

  return (
    <div class="search">
      <Icon name="search" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        spellcheck={false}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
    </div>
  );
}
