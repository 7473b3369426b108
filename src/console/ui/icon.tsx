// Line icons on a grid of 16. They decorate: the name of a control is always given in words too.

import type { VNode } from 'preact';

const RING = 'M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5';

const PATHS = {
  alert: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1',
  box: 'M8 1.75l5.5 3v6.5l-5.5 3l-5.5-3v-6.5zM2.5 4.75l5.5 3l5.5-3M8 7.75v6.5',
  check: 'M3 8.5l3.25 3.25l6.75-7.5',
  close: 'M4 4l8 8M12 4l-8 8',
  copy: 'M5.75 5.75h8v8h-8zM10.25 3.5v-1.25h-8v8h1.25',
  down: 'M4 6l4 4l4-4',
  edit: 'M2.5 13.5l.75-3l8-8l2.25 2.25l-8 8zM9.75 4l2.25 2.25',
  exit: 'M6.5 2.5h-4v11h4M6.5 8h7.5M11 5l3 3l-3 3',
  gauge: 'M3.25 13a6.25 6.25 0 1 1 9.5 0zM8 9.5l2.5-3.5',
  good: `${RING}M5.25 8.25l2 2l3.5-4`,
  inbox: 'M2 9l1.75-6h8.5l1.75 6v4h-12zM2 9h3.5l1 1.75h3l1-1.75h3.5',
  info: `${RING}M8 7.5v3.5M8 5v.1`,
  key: 'M5 8a3 3 0 1 0 0 6a3 3 0 0 0 0-6M7.25 8.75l6.25-6.25M11.5 4.5l2 2',
  list: 'M5.5 4h8M5.5 8h8M5.5 12h8M2.5 4v.1M2.5 8v.1M2.5 12v.1',
  lock: 'M3.25 7h9.5v6.75h-9.5zM5.25 7v-2a2.75 2.75 0 0 1 5.5 0v2',
  menu: 'M2.5 4h11M2.5 8h11M2.5 12h11',
  moon: 'M13.5 9.5a5.75 5.75 0 1 1-7-7a5 5 0 0 0 7 7',
  pause: 'M5.5 3v10M10.5 3v10',
  play: 'M4.5 2.75l8.5 5.25l-8.5 5.25z',
  plus: 'M8 3v10M3 8h10',
  pulse: 'M1.5 8h3l2-5l3 10l2-5h3',
  refresh: 'M13.5 8a5.5 5.5 0 1 1-1.75-4l1.5 1.5M13.5 2.5v3.25h-3.25',
  right: 'M6 4l4 4l-4 4',
  search: 'M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.5 10.5l3 3',
  send: 'M14 2l-4 12l-2.75-5.25l-5.25-2.75zM14 2l-6.75 6.75',
  shield: 'M8 1.75l5.25 2v4c0 3-2 5.25-5.25 6.5c-3.25-1.25-5.25-3.5-5.25-6.5v-4z',
  sun: 'M8 5.25a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 0 0 0-5.5M8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7',
  trash: 'M2.5 4.25h11M6 4.25v-2h4v2M3.75 4.25l.75 9.5h7l.75-9.5',
  tree: 'M2 2h5v3h-5zM9 6.5h5v3h-5zM9 11h5v3h-5zM4.5 5v7.5h4.5M4.5 8h4.5',
  user: 'M8 2a2.75 2.75 0 1 0 0 5.5a2.75 2.75 0 0 0 0-5.5M2.75 14c0-5.5 10.5-5.5 10.5 0',
  users:
    'M6 3a2.25 2.25 0 1 0 0 4.5a2.25 2.25 0 0 0 0-4.5M1.5 13.5c0-5 9-5 9 0M10.5 3.25a2.1 2.1 0 0 1 0 4M12 9.75c1.5.6 2.5 1.9 2.5 3.75',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
