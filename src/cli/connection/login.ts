// `towpath login`, `logout` and `whoami`. A profile keeps a session's token, never the password.

import type { Command } from 'commander';
import { messageOf, quote, TowpathError } from '../../base/error.js';
import { printWarning } from '../terminal/output.js';
import {
  addPasswordOptions,
  ask,
  hasPasswordSource,
  type PasswordOptions,
  readPassword,
} from '../terminal/password.js';
import {
  changeProfiles,
  checkProfileName,
  type Profile,
  profileNamed,
  readProfiles,
} from './profile-store.js';
import { formatNames, printFacts, report } from '../terminal/report.js';
import { timeoutOf, wantsJson, withClient, withSession } from './session.js';
import { areOwnServers, givenSettings, overlay, profileAskedFor, targetFrom } from './target.js';
import { examples, UsageError } from '../terminal/usage.js';

const DEFAULT_PROFILE = 'default';

export function isSession(token: string | undefined): token is string {
  return token !== undefined && !token.includes(':');
}

/** The first half of `NAME:PASSWORD` or `KEY:SECRET`. */
function ownerOf(token: string | undefined): string | undefined {
  return token?.includes(':') ? token.slice(0, token.indexOf(':')) : undefined;
}

async function askForName(): Promise<string> {
  if (!process.stdin.isTTY) {
    throw new UsageError('Give the name of a user, as in "towpath login admin --password-stdin".');
  }

  return (await ask('User: ', { echo: true })).trim();
}

/** A sign-in must not turn a profile to another cluster, or write over a secret that was shown only once. */
function checkMayHoldSession(
  profileName: string,
  profile: Profile,
  servers: readonly string[],
  user: string,
): void {
  const advice = 'Add --profile NAME to keep the session in a new one.';

  if (!areOwnServers(profile, servers)) {
    throw new UsageError(`Profile ${quote(profileName)} is for ${profile.servers.join(',')}. ${advice}`);
  }

  if ((ownerOf(profile.token) ?? user) !== user) {
    throw new UsageError(
      `Profile ${quote(profileName)} holds another's credentials, which would be lost. ${advice}`,
    );
  }
}

async function login(
  givenName: string | undefined,
  options: PasswordOptions,
  command: Command,
): Promise<void> {
  const given = givenSettings(command);
  const { current, byName } = readProfiles();
  const profileName = checkProfileName(profileAskedFor(command) ?? current ?? DEFAULT_PROFILE);
  const profile = byName.get(profileName);
  const settings = overlay(given, profile);
  const name = givenName ?? ownerOf(given.token) ?? (await askForName());

  if (name.includes(':')) {
    throw new UsageError('Give only the name. The password is asked for, or comes with --password-stdin.');
  }

  if (profile !== undefined) {
    checkMayHoldSession(profileName, profile, settings.servers, name);
  }

  const credentials =
    ownerOf(given.token) === name && !hasPasswordSource(options)
      ? given.token
      : `${name}:${await readPassword(options, { name, isNew: false })}`;
  const { token, expireTime } = await withClient(
    { ...targetFrom(settings), token: credentials, timeoutMs: timeoutOf(command) },
    (client) => client.access.signIn(),
  );

  changeProfiles((profiles) => {
    profiles.byName.set(profileName, { ...settings, ...(profile && { servers: profile.servers }), token });
    profiles.current ??= profileName;
  });

  if (process.env.TOWPATH_TOKEN) {
    printWarning('TOWPATH_TOKEN is set, and beats the session. Unset it.');
  }

  await report(
    wantsJson(command),
    { name, profile: profileName, expireTime },
    `Signed in as ${quote(name)} in profile ${quote(profileName)}, until ${expireTime.toISOString()}.`,
  );
}

/** Puts a new session's token, or none, in each profile that holds the old one. */
export function replaceSession(oldToken: string, token: string | undefined): void {
  changeProfiles(({ byName }) => {
    for (const [name, profile] of byName) {
      if (profile.token === oldToken) {
        byName.set(name, { ...profile, token });
      }
    }
  });
}

async function logout(_options: object, command: Command): Promise<void> {
  const profiles = readProfiles();
  const name = profileAskedFor(command) ?? profiles.current;
  const profile = name === undefined ? undefined : profileNamed(profiles, name);
  const json = wantsJson(command);

  if (name === undefined || !isSession(profile?.token)) {
    return report(json, { profile: name ?? null, signedOut: false }, 'There is no session to end.');
  }

  // Whoever leaves a machine wants the token off it, whether or not the cluster can be told.
  replaceSession(profile.token, undefined);

  try {
    await withClient({ ...targetFrom(profile), timeoutMs: timeoutOf(command) }, (client) =>
      client.access.signOut(),
    );
  } catch (error) {
    const { reason } = TowpathError.from(error);

    // Otherwise it had ended already.
    if (reason !== 'UNAUTHENTICATED') {
      throw new TowpathError(
        reason,
        `${messageOf(error)}\nThe token is forgotten here, but its session may last until it expires.`,
      );
    }
  }

  return report(json, { profile: name, signedOut: true }, `Signed out of profile ${quote(name)}.`);
}

function whoami(_options: object, command: Command): Promise<void> {
  return withSession(command, async ({ client, json }) => {
    const caller = await client.access.describeCaller();

    await printFacts(json, caller, [
      ['Name', caller.name],
      ['Kind', caller.kind],
      ['Roles', formatNames(caller.roles)],
      ['Access control', caller.credentialsOptional ? 'optional' : caller.accessControl ? 'on' : 'off'],
    ]);
  });
}

export function addLoginCommands(program: Command): void {
  addPasswordOptions(program.command('login'))
    .summary('sign in as a user')
    .description(
      `Sign in, and keep the session in the profile. If there is none, one named "${DEFAULT_PROFILE}" is made.`,
    )
    .argument('[name]', 'the user (default: asked for)')
    .addHelpText(
      'after',
      examples(
        'towpath login admin',
        'towpath login ada --profile prod -s mq1:7400 --tls --password-file password.txt',
      ),
    )
    .action(login);

  program
    .command('logout')
    .description("end the profile's session")
    .addHelpText('after', examples('towpath logout'))
    .action(logout);

  program
    .command('whoami')
    .description('show who the cluster takes you for')
    .addHelpText('after', examples('towpath whoami', 'towpath whoami --profile prod --json'))
    .action(whoami);
}
