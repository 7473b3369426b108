// The simulator's command line.
//
//   npm run sim -- --seeds N [--from S] [--jobs J]    many seeds, and how often each fault and branch occurred
//   npm run sim -- --seed S [--verbose]               one seed, with stack traces and, if asked, its whole trace
//   npm run sim -- --seed S --seed T                  those seeds
//
// With --features, all of them use the features that it lists, or `none`, in place of their own.

import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { type Feature, FEATURES } from '../features/scene.js';
import { RunReport } from './run-report.js';
import { type SeedResult, simulate } from './simulation.js';

const USAGE =
  'Usage: npm run sim -- --seeds N [--from S] [--jobs J], or --seed S [--verbose]. Both take --features A,B.';

function readOptions() {
  const text = { type: 'string' } as const;
  const { values } = parseArgs({
    options: {
      seeds: text,
      from: text,
      jobs: text,
      features: text,
      seed: { ...text, multiple: true },
      verbose: { type: 'boolean' },
    },
  });
  const named = values.seed?.map(Number);
  const first = Number(values.from ?? 1);
  const count = Number(named?.length ?? values.seeds);
  const jobs = Number(values.jobs ?? 1);
  const features = values.features?.split(',').filter((name) => name !== 'none') as Feature[] | undefined;

  if (features?.some((name) => !FEATURES.includes(name))) {
    throw new Error(`The features are ${FEATURES.join(', ')} and none.`);
  }

  if ((named === undefined) === (values.seeds === undefined)) {
    throw new Error('Give either --seeds or --seed.');
  }

  if (
    ![first, count, jobs, ...(named ?? [])].every((number) => Number.isSafeInteger(number) && number >= 1)
  ) {
    throw new Error('Seeds and jobs are whole numbers from 1.');
  }

  return {
    named,
    first,
    count,
    features,
    jobs: named ? 1 : Math.min(jobs, count),
    isVerbose: values.verbose === true,
  };
}

async function runHere(
  { named, first, count, features, isVerbose },
  onResult: (result: SeedResult) => void,
): Promise<void> {
  // Errors are everyday values under faults, and their stacks would take much of the time.
  Error.stackTraceLimit = named?.length === 1 ? 20 : 0;

  for (let step = 0; step < count; step += 1) {
    onResult(
      await simulate(named?.[step] ?? first + step, { features, print: isVerbose ? console.log : undefined }),
    );
  }
}

async function runInJobs(
  { first, count, jobs, features },
  onResult: (result: SeedResult) => void,
): Promise<void> {
  const startOf = (job: number): number => first + Math.floor((count * job) / jobs);

  await Promise.all(
    Array.from({ length: jobs }, (_, job) => {
      const share = ['--from', String(startOf(job)), '--seeds', String(startOf(job + 1) - startOf(job))];
      const args = features ? [...share, '--features', ['none', ...features].join()] : share;

      return once(fork(fileURLToPath(import.meta.url), args).on('message', onResult), 'close');
    }),
  );
}

async function main(): Promise<number> {
  let options;

  try {
    options = readOptions();
  } catch (error) {
    console.error(`${error.message}\n${USAGE}`);

    return 2;
  }

  if (process.send !== undefined) {
    await runHere(options, (result) => process.send(result));

    return 0;
  }

  const report = new RunReport(options.count, console.log);

  await (options.jobs > 1 ? runInJobs : runHere)(options, (result) => report.add(result));
  report.finish();

  return report.hasPassed ? 0 : 1;
}

process.exitCode = await main();
