// Which cluster a command talks to, and as whom. Flags beat variables, which beat the profile.

import { readFileSync } from 'node:fs';
import type { Command } from 'commander';
import { DEFAULT_ADDRESS, formatAddress, parseAddress } from '../../base/address.js';
import { messageOf, quote } from '../../base/error.js';
import { decodeText } from '../../base/saved-text.js';
import { holdsCertificate, type SecurityOptions } from '../../client/connection/security.js';
import { printWarning } from '../terminal/output.js';
import { type Profile, profileNamed, readProfiles } from './profile-store.js';
import { UsageError } from '../terminal/usage.js';

export interface Target extends SecurityOptions {
  readonly servers: readonly string[];
}

export function parseServers(text: string): string[] {
  return text.split(',').map((server) => formatAddress(parseAddress(server)));
}

/** The value given furthest to the right. */
export function lastGiven(command: Command | null, name: string): unknown {
  return command === null ? undefined : (command.getOptionValue(name) ?? lastGiven(command.parent, name));
}

/** An empty variable counts as not set. */
function textGiven(command: Command, option: string, variable: string): string | undefined {
  return (lastGiven(command, option) as string | undefined) ?? (process.env[variable] || undefined);
}

function serversFromEnvironment(): string[] | undefined {
  try {
    return process.env.TOWPATH_SERVER ? parseServers(process.env.TOWPATH_SERVER) : undefined;
  } catch (error) {
    throw new UsageError(`TOWPATH_SERVER: ${messageOf(error)}`);
  }
}

function readCa(path: string): string {
  let pem: string;

  try {
    pem = decodeText(readFileSync(path)) ?? '';
  } catch (error) {
    throw new UsageError(
      `Cannot read the CA file ${quote(path)} (${(error as NodeJS.ErrnoException).code}). Check the path.`,
    );
  }

  if (!holdsCertificate(pem)) {
    throw new UsageError(`${quote(path)} holds no certificate. Give the CA's certificate as a PEM file.`);
  }

  // A bundle may hold a private key as well, which has no place in a profile.
  return (pem.match(/-----BEGIN ([A-Z0-9 ]*CERTIFICATE)-----.*?-----END \1-----/gs) ?? []).join('\n');
}

/** The profile that a flag or a variable asks for. */
export function profileAskedFor(command: Command): string | undefined {
  return textGiven(command, 'profile', 'TOWPATH_PROFILE');
}

/** What flags and variables say. */
export function givenSettings(command: Command): Partial<Profile> {
  const caPath = textGiven(command, 'tlsCa', 'TOWPATH_TLS_CA');

  return {
    servers: (lastGiven(command, 'server') as string[] | undefined) ?? serversFromEnvironment(),
    token: textGiven(command, 'token', 'TOWPATH_TOKEN'),
    tls: caPath !== undefined || lastGiven(command, 'tls') === true || undefined,
    ca: caPath === undefined ? undefined : readCa(caPath),
  };
}

export function areOwnServers(profile: Profile, servers: readonly string[]): boolean {
  const own = new Set(profile.servers.map((server) => server.toLowerCase()));

  return servers.every((server) => own.has(server.toLowerCase()));
}

/** What is given, and the profile's for the rest. */
export function overlay(given: Partial<Profile>, profile: Partial<Profile> = {}): Profile {
  return {
    servers: given.servers ?? profile.servers ?? [DEFAULT_ADDRESS],
    token: given.token ?? profile.token,
    tls: given.tls ?? profile.tls,
    ca: given.ca ?? profile.ca,
  };
}

export function targetFrom({ servers, token, tls = false, ca }: Profile): Target {
  return { servers, token, tls: ca === undefined ? tls : { ca } };
}

export function targetOf(command: Command): Target {
  const given = givenSettings(command);
  const askedFor = profileAskedFor(command);
  const profiles = readProfiles();
  const name = askedFor ?? profiles.current;

  if (name === undefined) {
    return targetFrom(overlay(given));
  }

  const profile = profileNamed(profiles, name);

  if (areOwnServers(profile, given.servers ?? [])) {
    return targetFrom(overlay(given, profile));
  }

  // Other servers may be anyone's, so they never get the token. A profile that was asked for still lends its TLS.
  if (askedFor !== undefined && profile.token !== undefined && given.token === undefined) {
    printWarning(
      `The token of profile ${quote(name)} is not sent, as it is only for ${profile.servers.join(',')}.`,
    );
  }

  return targetFrom(overlay(given, askedFor === undefined ? {} : { ...profile, token: undefined }));
}
