// `towpath profile`: named sets of servers, token and CA.

import type { Command } from 'commander';
import { quote, TowpathError } from '../../base/error.js';
import { confirm, YES_OPTION } from '../terminal/confirm.js';
import {
  changeProfiles,
  checkProfileName,
  profileNamed,
  type Profiles,
  profilesPath,
  readProfiles,
} from './profile-store.js';
import { printList, report } from '../terminal/report.js';
import { wantsJson } from './session.js';
import { givenSettings, overlay } from './target.js';
import { examples } from '../terminal/usage.js';

const PROFILE_HELP = `
Profiles are kept in profiles.json, under TOWPATH_CONFIG_DIR, or else
$XDG_CONFIG_HOME/towpath or ~/.config/towpath. Flags beat variables, which beat
the profile. A profile's token is not used with other servers than its own.`;

/** All but the token. */
interface Summary {
  readonly name: string;
  readonly current: boolean;
  readonly servers: readonly string[];
  readonly tls: boolean;
  readonly hasCa: boolean;
  readonly hasToken: boolean;
}

function summaryOf(profiles: Profiles, name: string): Summary {
  const { servers, token, tls = false, ca } = profileNamed(profiles, name);

  return {
    name,
    current: name === profiles.current,
    servers,
    tls: tls || ca !== undefined,
    hasCa: ca !== undefined,
    hasToken: token !== undefined,
  };
}

function add(name: string, { force }: { force?: boolean }, command: Command): Promise<void> {
  checkProfileName(name);

  const profile = overlay(givenSettings(command));
  const changed = changeProfiles((profiles) => {
    if (profiles.byName.has(name) && !force) {
      throw new TowpathError('NAME_TAKEN', `Profile ${quote(name)} exists. Pass --force to replace it.`);
    }

    profiles.byName.set(name, profile);
    profiles.current ??= name;
  });
  const summary = summaryOf(changed, name);
  const next = summary.current ? 'It is in use.' : `Use it with "towpath profile use ${name}".`;

  return report(wantsJson(command), summary, `Added profile ${quote(name)} to ${profilesPath()}. ${next}`);
}

function use(name: string, _options: object, command: Command): Promise<void> {
  const changed = changeProfiles((profiles) => {
    profileNamed(profiles, name);
    profiles.current = name;
  });

  return report(wantsJson(command), summaryOf(changed, name), `Now using profile ${quote(name)}.`);
}

function list(_options: object, command: Command): Promise<void> {
  const profiles = readProfiles();
  const summaries = [...profiles.byName.keys()].sort().map((name) => summaryOf(profiles, name));

  return printList(wantsJson(command), summaries, {
    heading: ['NAME', 'IN-USE', 'SERVERS', 'TLS', 'TOKEN'],
    cellsOf: ({ name, current, servers, tls, hasToken }) => [
      name,
      current ? 'yes' : 'no',
      servers.join(','),
      tls ? 'yes' : 'no',
      hasToken ? 'yes' : 'no',
    ],
    ifEmpty: 'There are no profiles. Make one with "towpath profile add NAME -s HOST:PORT".',
  });
}

async function remove(name: string, { yes }: { yes?: boolean }, command: Command): Promise<void> {
  if (!yes) {
    await confirm(`remove profile ${quote(name)} and its token`);
  }

  changeProfiles((profiles) => {
    profileNamed(profiles, name);
    profiles.byName.delete(name);
    profiles.current = profiles.current === name ? undefined : profiles.current;
  });

  await report(wantsJson(command), { name, removed: true }, `Removed profile ${quote(name)}.`);
}

export function addProfileCommand(program: Command): void {
  const profile = program
    .command('profile')
    .description('keep the servers, token and CA of several clusters')
    .addHelpText('after', PROFILE_HELP)
    .addHelpText(
      'after',
      examples('towpath profile add prod -s mq1:7400 --tls', 'towpath --profile prod topic list'),
    );

  profile
    .command('add')
    .summary('make a profile')
    .description(
      'Keep what --server, --token, --tls and --tls-ca or their variables say. If no profile is in use, this one will be.',
    )
    .argument('<name>')
    .option('--force', 'replace a profile of that name')
    .addHelpText('after', examples('towpath profile add prod -s mq1:7400,mq2:7400 --tls-ca ca.pem'))
    .action(add);

  profile
    .command('use')
    .description('choose the profile for commands that name none')
    .argument('<name>')
    .addHelpText('after', examples('towpath profile use prod'))
    .action(use);

  profile
    .command('list')
    .description('list profiles, without their tokens')
    .addHelpText('after', examples('towpath profile list'))
    .action(list);

  profile
    .command('remove')
    .description('forget a profile')
    .argument('<name>')
    .option(...YES_OPTION)
    .addHelpText('after', examples('towpath profile remove prod --yes'))
    .action(remove);
}
