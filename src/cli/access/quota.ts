// `towpath quota`: limits on what an application may use.

import type { Command } from 'commander';
import { quote } from '../../base/error.js';
import type { Quota, QuotaLimits, QuotaWithUsage } from '../../client/index.js';
import { OWNERSHIP_ROWS } from '../../settings/ownership.js';
import { formatUsage, LIMIT_NAMES, QUOTA_SETTINGS } from '../../settings/quota.js';
import { withSession } from '../connection/session.js';
import { printWarning } from '../terminal/output.js';
import { printList, report } from '../terminal/report.js';
import { addSettingOptions, describeSettings, givenSettings } from '../terminal/setting-options.js';
import { examples, UsageError } from '../terminal/usage.js';
import { warnIfUnenforced } from './unenforced.js';

const SIZES = ['storage', 'partitions', 'connections'] as const;

function describeLimits(quota: Quota): string {
  return Object.values(describeSettings(QUOTA_SETTINGS, quota))
    .map(([title, limit]) => `${String(title).toLowerCase()} ${limit}`)
    .join(', ');
}

function cellsOf(quota: QuotaWithUsage): string[] {
  const limits = describeSettings(QUOTA_SETTINGS, quota);

  return LIMIT_NAMES.map((name) =>
    [formatUsage(name, quota.usage[name]), ...(quota[name] === null ? [] : [limits[name][1]])].join(' of '),
  );
}

function warnIfPast(quota: QuotaWithUsage, changed: QuotaLimits): void {
  for (const name of SIZES.filter(
    (size) => size in changed && quota.usage[size] > (quota[size] ?? Infinity),
  )) {
    printWarning(
      `Application ${quote(quota.name)} is already past its ${name} quota, with ${formatUsage(name, quota.usage[name])}, and gets no more.`,
    );
  }
}

async function set(name: string, options: object, command: Command): Promise<void> {
  const limits = givenSettings(QUOTA_SETTINGS, options);

  if (Object.keys(limits).length === 0) {
    throw new UsageError(
      `Give a limit: ${QUOTA_SETTINGS.settings.map(({ flag }) => `--${flag}`).join(', ')}.`,
    );
  }

  await withSession(command, async ({ client, json }) => {
    const quota = await client.access.setQuota({ name, ...limits });
    const isDefault = name === OWNERSHIP_ROWS.application.default;
    const holder = isDefault ? 'The default' : `The quota of ${quote(name)}`;

    await report(json, quota, `${holder} is now: ${describeLimits(quota)}.`);

    for (const each of await client.access.listQuotas({ prefix: isDefault ? '' : name, all: true })) {
      warnIfPast(each, isDefault || each.name === name ? limits : {});
    }

    // The other limits go by a topic's owner, and whoever calls without credentials has the rates of `default`.
    if ('connections' in limits || (!isDefault && ('publishRate' in limits || 'readRate' in limits))) {
      await warnIfUnenforced(client);
    }
  });
}

function list(prefix: string | undefined, { all }: { all?: boolean }, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const quotas = await client.access.listQuotas({ prefix, all });
    const missingNodes = new Set(quotas.flatMap((quota) => quota.missingNodes));

    await printList(json, quotas, {
      heading: ['APP', ...QUOTA_SETTINGS.settings.map(({ label }) => label.toUpperCase())],
      cellsOf: (quota) => [quota.name, ...cellsOf(quota)],
      ifEmpty: 'No quota was found. Set one with "towpath quota set APP", or see what is used with --all.',
    });
    missingNodes.forEach((node) => printWarning(`Node ${node} did not say what is used there.`));
  });
}

function remove(name: string, _options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    await client.access.removeQuota(name);
    await report(json, { name, removed: true }, `Removed the quota of ${quote(name)}.`);
  });
}

export function addQuotaCommand(program: Command): void {
  const quota = program
    .command('quota')
    .description('limit what an application may use')
    .addHelpText('after', examples('towpath quota set shop --publish-rate 10MiB/s', 'towpath quota list'));

  addSettingOptions(quota.command('set'), QUOTA_SETTINGS, { isCreate: false })
    .summary('set limits, for the cluster as a whole')
    .description(
      'Set limits on an application, for the cluster as a whole. Those that are not given stay as they are. ' +
        'The limits of "default" also hold for each other application that does not set its own.',
    )
    .argument('<app>')
    .addHelpText(
      'after',
      examples(
        'towpath quota set default --storage 10GB --partitions 100',
        'towpath quota set shop --publish-rate 10MiB/s --storage unlimited',
      ),
    )
    .action(set);

  quota
    .command('list')
    .description('show each quota, and how much of it is used')
    .argument('[prefix]', 'only names that begin with this')
    .option('--all', 'also the applications that have no limit of their own')
    .addHelpText('after', examples('towpath quota list --all'))
    .action(list);

  quota
    .command('remove')
    .description("remove an application's own limits, so that it goes by the default")
    .argument('<app>')
    .addHelpText('after', examples('towpath quota remove shop'))
    .action(remove);
}
