// The file of profiles: where it is, and how it is read and written. It holds tokens, so only its owner may read
// it, and no error shows any of it.

import { randomBytes } from 'node:crypto';
import { mkdirSync, readFileSync, realpathSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { formatAddress, parseAddress } from '../../base/address.js';
import { quote, TowpathError } from '../../base/error.js';
import { decodeText } from '../../base/saved-text.js';
import { RULES } from '../../client/options.js';
import { UsageError } from '../terminal/usage.js';

export interface Profile {
  readonly servers: readonly string[];
  readonly token?: string | undefined;
  readonly tls?: boolean | undefined;

  /** PEM text, so that the profile outlives the file that it came from. It implies `tls`. */
  readonly ca?: string | undefined;
}

export interface Profiles {
  /** The one for commands that name none. */
  current: string | undefined;
  readonly byName: Map<string, Profile>;
}

export function profilesPath(): string {
  const { TOWPATH_CONFIG_DIR: own, XDG_CONFIG_HOME: shared } = process.env;

  return join(own || join(shared || join(homedir(), '.config'), 'towpath'), 'profiles.json');
}

export function checkProfileName(name: string): string {
  if (!/^[\p{L}\p{N}][\p{L}\p{M}\p{N}._@-]{0,63}$/u.test(name)) {
    throw new UsageError(`${quote(name)} cannot name a profile. Use up to 64 letters, digits and ". _ @ -".`);
  }

  return name;
}

export function profileNamed({ byName }: Profiles, name: string): Profile {
  const profile = byName.get(name);

  if (profile === undefined) {
    throw new TowpathError(
      'INVALID_ARGUMENT',
      `There is no profile ${quote(name)}. See "towpath profile list".`,
    );
  }

  return profile;
}

function broken(cause: string): TowpathError {
  return new TowpathError(
    'INVALID_SETTING',
    `${profilesPath()} is broken: ${cause}. Mend it, or delete it and add the profiles again.`,
  );
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

function serversOf(value: unknown): string[] {
  try {
    return RULES.texts.accepts(value)
      ? (value as string[]).map((server) => formatAddress(parseAddress(server)))
      : [];
  } catch {
    return [];
  }
}

function checkProfile(name: string, value: unknown): Profile {
  const fields = isRecord(value) ? value : {};
  const servers = serversOf(fields.servers);

  if (servers.length === 0) {
    throw broken(`profile ${quote(name)} needs "servers", a list of HOST:PORT`);
  }

  for (const [field, rule] of Object.entries({ token: RULES.text, tls: RULES.flag, ca: RULES.text })) {
    if (fields[field] !== undefined && !rule.accepts(fields[field])) {
      throw broken(`"${field}" of profile ${quote(name)} must be ${rule.expected}`);
    }
  }

  return { ...fields, servers };
}

function parseProfiles(bytes: Buffer): Profiles {
  const text = decodeText(bytes)?.trim();
  let document: unknown;

  try {
    document = text === '' ? {} : JSON.parse(text ?? '');
  } catch {
    // The parser's own message quotes the text.
    throw broken('it is not JSON in UTF-8');
  }

  const { current, profiles = {} } = isRecord(document) ? document : { current: undefined, profiles: null };

  if (!isRecord(profiles) || (current !== undefined && typeof current !== 'string')) {
    throw broken('it must be an object, with "profiles" by name and the name of the "current" one');
  }

  const entries = Object.entries(profiles).map(([name, value]) => [name, checkProfile(name, value)] as const);

  return { current, byName: new Map(entries) };
}

function cannot(verb: string, error: unknown): TowpathError {
  return new TowpathError(
    'INVALID_SETTING',
    `Cannot ${verb} ${profilesPath()} (${(error as NodeJS.ErrnoException).code}). ` +
      'Check its permissions, or set TOWPATH_CONFIG_DIR to another folder.',
  );
}

export function readProfiles(): Profiles {
  let bytes = Buffer.alloc(0);

  try {
    bytes = readFileSync(profilesPath());
  } catch (error) {
    if (!['ENOENT', 'ENOTDIR'].includes((error as NodeJS.ErrnoException).code ?? '')) {
      throw cannot('read', error);
    }
  }

  return parseProfiles(bytes);
}

/** A rename would put a file in the place of a link. */
function followLink(path: string): string {
  try {
    return realpathSync(path);
  } catch {
    return path;
  }
}

/** Reads the file afresh, and replaces it in one step, so that no other command sees half of it. */
export function changeProfiles(change: (profiles: Profiles) => void): Profiles {
  const profiles = readProfiles();

  change(profiles);

  const document = { current: profiles.current, profiles: Object.fromEntries(profiles.byName) };
  const path = followLink(profilesPath());
  const draft = `${path}.${randomBytes(6).toString('hex')}`;

  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });

    try {
      writeFileSync(draft, `${JSON.stringify(document, undefined, 2)}\n`, {
        mode: 0o600,
        flag: 'wx',
        flush: true,
      });
      renameSync(draft, path);
    } finally {
      rmSync(draft, { force: true });
    }
  } catch (error) {
    throw cannot('write', error);
  }

  return profiles;
}
