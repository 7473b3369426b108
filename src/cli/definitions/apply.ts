// `towpath apply`: checks a whole file, shows the difference, asks about what would be lost, and makes the calls.

import type { Command } from 'commander';
import { quote, someOf, TowpathError } from '../../base/error.js';
import type { Client } from '../../client/index.js';
import type { Step } from '../../offline/rehearsal.js';
import { warnIfUnenforced } from '../access/unenforced.js';
import { type Session, withSession } from '../connection/session.js';
import { confirm } from '../terminal/confirm.js';
import { countOf, printJson, printLine, printNote, printWarning, withProgress } from '../terminal/output.js';
import { type Change, changesBetween, changeToJson, formatChange, lossesIn } from './changes.js';
import { type DefinitionsFile, parseDefinitions } from './entries.js';
import { Mistakes } from './mistakes.js';
import { perform } from './perform.js';
import { Planner, type Stage } from './plan.js';
import { unsetVariablesOf } from './push-secrets.js';
import { checkOwnersGrants, checkReferences, resolveTargets } from './references.js';
import { inWords, SECTIONS } from './sections.js';
import { definitionsIn, surveyCluster } from './survey.js';
import { readText, sourceOf } from './yaml-file.js';

export interface ApplyOptions {
  readonly dryRun?: boolean;
  readonly prune?: boolean;
  readonly yes?: boolean;
}

interface Plan {
  readonly stages: readonly Stage[];
  readonly changes: readonly Change[];
  readonly losses: readonly string[];
}

async function planFor(
  client: Client,
  { entries }: DefinitionsFile,
  prune: boolean,
  mistakes: Mistakes,
): Promise<Plan> {
  const survey = await surveyCluster(client).catch((error: unknown) => {
    mistakes.throwIfAny();

    throw error;
  });
  const before = survey.definitions;
  const unset = unsetVariablesOf([...entries.subscriptions.values()].map(({ values }) => values));

  checkReferences(entries, before, prune, mistakes);
  checkOwnersGrants(entries, mistakes);
  await resolveTargets(client.admin, entries, before, mistakes);

  const stages = new Planner(entries, survey, prune).plan(mistakes);

  mistakes.throwIfAny();

  if (unset.length > 0) {
    printWarning(
      `These variables are not set, so their subscriptions keep the values that they have: ${someOf(unset)}.`,
    );
  }

  const after = definitionsIn(survey.rehearsal);
  const changes = changesBetween(before, after, entries, survey.nodeCount);

  return { stages, changes, losses: await lossesIn(client.admin, changes, before, after) };
}

async function carryOut(
  client: Client,
  stages: readonly Stage[],
  done: Step[],
): Promise<TowpathError | undefined> {
  const total = countOf(stages.flat().length, 'call');

  try {
    await withProgress(
      () => `Made ${done.length.toLocaleString('en-US')} of ${total}`,
      () => perform(client, stages, done),
    );

    return undefined;
  } catch (error) {
    const { reason, message } = TowpathError.from(error);

    return new TowpathError(
      reason,
      `${message}\nMade ${done.length} of ${total}. Apply the file again to make the rest.`,
    );
  }
}

/** The output of an apply is often a public log, so the secrets that the calls answer with are dropped. */
function tellOfSecrets(done: readonly Step[]): void {
  for (const { section, values } of done.filter(({ action }) => action === 'create')) {
    const subject = inWords(SECTIONS[section], values);

    if (section === 'applications') {
      printNote(`For the token of ${subject}, run: towpath app rotate-secret ${values.name} --overlap 0s`);
    } else if (values.url) {
      printNote(
        `For the signing secret of ${subject}, run: towpath sub rotate-secret ${values.topic} ${values.name} --overlap 0s`,
      );
    }
  }
}

function summaryOf(changes: readonly Change[], verbs: readonly [string, string, string]): string {
  return (['create', 'alter', 'delete'] as const)
    .map((action, index) => `${verbs[index]} ${changes.filter((change) => change.action === action).length}`)
    .join(', ');
}

async function follow(
  { client, json }: Session,
  { stages, changes, losses }: Plan,
  options: ApplyOptions,
): Promise<void> {
  const { dryRun = false, yes } = options;
  const done: Step[] = [];

  if (!json && changes.length > 0) {
    await printLine(changes.map(formatChange).join('\n'));
  }

  losses.forEach((loss) => printWarning(`This ${yes && !dryRun ? 'will' : 'would'} ${loss}.`));

  if (losses.length > 0 && !yes && !dryRun) {
    await confirm(losses.length === 1 ? String(losses[0]) : `make those ${losses.length} changes`);
  }

  const failure = dryRun ? undefined : await carryOut(client, stages, done);
  const made = done.map(
    ({ action, section, values }) => `${action} the ${inWords(SECTIONS[section], values)}`,
  );

  if (json) {
    await printJson({ dryRun, changes: changes.map(changeToJson), losses, ...(failure && { done: made }) });
  } else if (failure) {
    made.forEach((call) => printNote(`done: ${call}`));
  } else if (changes.length === 0) {
    printNote('The cluster is as the file says, so there is nothing to change.');
  } else if (dryRun) {
    printNote(`This would ${summaryOf(changes, ['create', 'alter', 'delete'])}. Nothing was changed.`);
  } else {
    printNote(`${summaryOf(changes, ['Created', 'altered', 'deleted'])}.`);
  }

  tellOfSecrets(done);

  if (failure) {
    throw failure;
  }

  if (done.some(({ section }) => section === 'grants')) {
    await warnIfUnenforced(client);
  }
}

export async function applyDefinitions(path: string, options: ApplyOptions, command: Command): Promise<void> {
  const { prune = false } = options;
  const mistakes = new Mistakes(sourceOf(path));
  const text = await readText(path);
  const file = parseDefinitions(text, mistakes);
  const [missing] = file.missingSections;

  if (prune && missing !== undefined) {
    mistakes.add(
      text.trimEnd().split('\n').length,
      `The file may be cut off, as it has no ${file.missingSections.map(quote).join(', ')}. ` +
        `With --prune it needs every section. For one that is empty, write "${missing}: []".`,
    );
  }

  await withSession(command, async (session) =>
    follow(session, await planFor(session.client, file, prune, mistakes), options),
  );
}
