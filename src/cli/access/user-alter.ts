// `towpath user alter`. A session is not enough to change its own user's password: that call carries the old one.

import type { Command } from 'commander';
import { messageOf, quote } from '../../base/error.js';
import { isSession, replaceSession } from '../connection/login.js';
import { printWarning } from '../terminal/output.js';
import {
  ask,
  hasPasswordSource,
  type PasswordOptions,
  readPassword,
  readPasswordFile,
} from '../terminal/password.js';
import { readProfiles } from '../connection/profile-store.js';
import { report } from '../terminal/report.js';
import { type ClientOptions, clientOptionsOf, withClient } from '../connection/session.js';
import { UsageError } from '../terminal/usage.js';

interface AlterOptions extends PasswordOptions {
  readonly role?: string[] | false;
  readonly password?: boolean;
  readonly oldPasswordFile?: string;
}

async function isSessionOf(name: string, { target, timeoutMs }: ClientOptions): Promise<boolean> {
  return (
    isSession(target.token) &&
    (await withClient({ ...target, timeoutMs }, (client) => client.access.describeCaller())).name === name
  );
}

function readOldPassword(name: string, { oldPasswordFile }: AlterOptions): Promise<string> {
  if (oldPasswordFile !== undefined) {
    return readPasswordFile(oldPasswordFile);
  }

  if (!process.stdin.isTTY) {
    throw new UsageError('Changing your own password takes the old one. Pass --old-password-file FILE.');
  }

  return ask(`Old password for ${quote(name)}: `);
}

/** The new password has ended the session. That change stands, so a failure here is only a warning. */
async function renewSession({ target, timeoutMs }: ClientOptions, credentials: string): Promise<void> {
  const { token: ended } = target;

  if (ended === undefined || ![...readProfiles().byName.values()].some(({ token }) => token === ended)) {
    return;
  }

  try {
    const { token } = await withClient({ ...target, token: credentials, timeoutMs }, (client) =>
      client.access.signIn(),
    );

    replaceSession(ended, token);
  } catch (error) {
    printWarning(`${messageOf(error)}\nYour session has ended. Run "towpath login".`);
  }
}

export async function alterUser(name: string, options: AlterOptions, command: Command): Promise<void> {
  const roles = options.role === false ? [] : options.role;
  const changesPassword = options.password === true || hasPasswordSource(options);

  if (roles === undefined && !changesPassword) {
    throw new UsageError(
      'Give a change, such as --role support or --password. See "towpath user alter --help".',
    );
  }

  const clientOptions = clientOptionsOf(command);
  const { target, timeoutMs, json } = clientOptions;
  const needsOldPassword = changesPassword && (await isSessionOf(name, clientOptions));
  const token = needsOldPassword ? `${name}:${await readOldPassword(name, options)}` : target.token;
  const password = changesPassword ? await readPassword(options, { name, isNew: true }) : undefined;
  const user = await withClient({ ...target, token, timeoutMs }, (client) =>
    client.access.alterUser({ name, password, roles }),
  );

  if (needsOldPassword) {
    await renewSession(clientOptions, `${name}:${password}`);
  }

  await report(json, user, `Altered user ${quote(name)}.`);
}
