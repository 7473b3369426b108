// The row of a list that is open. The list holds still meanwhile, or newer rows would push that one off the page.

import { useLayoutEffect, useState } from 'preact/hooks';
import type { Data } from '../data/use-data.js';

export const HELD_NOTE = 'The list holds still while a row is open.';

export interface OpenRow {
  readonly openId: string | undefined;
  readonly toggle: (id: string) => void;
}

/** Show the `data` that this returns. A change of `inputs`, which are those of `useData`, closes the row, as a reload does. */
export function useOpenRow<Page>(
  latest: Data<Page>,
  inputs: readonly unknown[],
): OpenRow & { data: Data<Page> } {
  const [open, setOpen] = useState<{ id: string; page: Page | undefined }>();
  const value = open?.page ?? latest.value;

  useLayoutEffect(() => setOpen(undefined), inputs);

  const reload = (): Promise<void> => {
    setOpen(undefined);

    return latest.reload();
  };

  return {
    data: { ...latest, value, reload },
    openId: open?.id,
    toggle: (id) => setOpen(id === open?.id ? undefined : { id, page: value }),
  };
}
