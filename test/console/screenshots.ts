// Photographs the console's views over the order pipeline, wide and narrow, light and dark:
//
//   node build/test/console/screenshots.js FOLDER [--only NAME]... [--warm-up SECONDS] [--stay]
//
// `--warm-up` lets the charts fill first. `--stay` keeps the cluster until Ctrl-C, and takes the pictures again on SIGHUP.

import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { startOrderPipeline } from './order-pipeline.js';
import { PASSWORD, Rig } from './rig.js';
import { type Scene, SCENES } from './scenes.js';

const SIZES = { wide: { width: 1360, height: 860 }, narrow: { width: 400, height: 800 } };

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    only: { type: 'string', multiple: true },
    'warm-up': { type: 'string', default: '0' },
    stay: { type: 'boolean' },
  },
});
const [folder = 'build/screenshots'] = positionals;

async function photograph(rig: Rig, { name, path, user, prepare }: Scene): Promise<void> {
  const visit = await rig.visit({ user });
  const { page } = visit;
  const settle = () => page.locator('#app:has(h1, h2):not(:has(.loading))').waitFor();

  await page.goto(path);
  await settle();
  await prepare?.(page);
  await settle();

  for (const [size, viewport] of Object.entries(SIZES)) {
    for (const colorScheme of ['light', 'dark'] as const) {
      await page.setViewportSize(viewport);
      await page.emulateMedia({ colorScheme });
      await page.locator(`html[data-theme="${colorScheme}"]`).waitFor();

      // A window as tall as the page, since the sidebar is as tall as the window.
      const height = await page.evaluate<number>('document.documentElement.scrollHeight');

      await page.setViewportSize({ ...viewport, height: Math.min(height, 2 * viewport.height) });
      await page.screenshot({ path: join(folder, `${name}-${size}-${colorScheme}.png`) });
    }
  }

  await visit.close();
  console.log([name, ...visit.faults].join('\n  '));
}

async function photographAll(rig: Rig): Promise<void> {
  for (const scene of SCENES.filter(
    ({ name }) => values.only?.some((start) => name.startsWith(start)) ?? true,
  )) {
    await photograph(rig, scene).catch((error) => {
      console.error(scene.name, error);
      process.exitCode = 1;
    });
  }
}

const rig = await Rig.create({
  zones: ['eu-1a', 'eu-1b', 'eu-1c'],
  serveArguments: [
    '--advertise-public',
    'broker.example.com:7400',
    '--advertise-public-http',
    'broker.example.com:7401',
  ],
});

try {
  const pipeline = await startOrderPipeline(rig.client);

  await pause(Number(values['warm-up']) * 1000);
  await photographAll(rig);

  if (values.stay) {
    console.log(`Process ${process.pid} serves ${rig.origin()}. Sign in as admin, with "${PASSWORD}".`);
    process.on('SIGHUP', () => void photographAll(rig));
    await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  }

  await pipeline.stop();
} finally {
  await rig.close();
}
