// Settles a node's settings from flags, variables and a file, and checks that they fit together.

import { BlockList, isIP } from 'node:net';
import { z } from 'zod';
import { parseAddress } from '../../base/address.js';
import { TowpathError } from '../../base/error.js';
import { isClosed, type Protection, PROTECTIONS, type Stage, stageOf } from '../../base/protection.js';
import { type GivenValue, readConfigFile } from './file.js';
import {
  type Config,
  flagOf,
  type Setting,
  SETTING_NAMES,
  type SettingName,
  SETTINGS,
  variableOf,
} from './settings.js';
import { readSecretFile } from './secret-file.js';

export interface ConfigSources {
  /** A switch is a boolean, and anything else is text. */
  readonly flags: Readonly<Partial<Record<SettingName, string | boolean>>>;
  readonly variables: Readonly<Record<string, string | undefined>>;

  /** The path of a YAML file. */
  readonly file?: string;
}

/** The settings, with what their secret files hold. Never to be logged. */
export interface LoadedConfig extends Config {
  readonly adminPassword?: string;
  readonly clusterSecret?: string;
  readonly acceptedClusterSecret?: string;
  readonly metricsToken?: string;
}

/** The setting that turns each on. */
const PROTECTION_SETTINGS = {
  secret: 'clusterSecretFile',
  tls: 'tlsCert',
  'access-control': 'adminPasswordFile',
} as const satisfies Record<Protection, SettingName>;

function invalid(message: string): TowpathError {
  return new TowpathError('INVALID_SETTING', message);
}

/** Flags come before variables, and those before the file. Throws an error that says where a bad value is. */
export async function loadConfig({ flags, variables, file }: ConfigSources): Promise<LoadedConfig> {
  const given = file === undefined ? new Map<SettingName, GivenValue>() : await readConfigFile(file);

  for (const name of SETTING_NAMES) {
    const variable = variables[variableOf(name)];

    // Compose files and shells pass a variable that was never set as an empty one.
    if (flags[name] !== undefined) {
      given.set(name, { value: String(flags[name]), origin: flagOf(name) });
    } else if (variable) {
      given.set(name, { value: variable, origin: variableOf(name) });
    }
  }

  const read = Object.fromEntries(
    SETTING_NAMES.map((name) => [name, valueOf(name, given.get(name))]),
  ) as Config;
  const config = { ...read, peerListen: peerListenOf(read, given.has('peerListen')) };
  const { adminPasswordFile, clusterSecretFile, acceptClusterSecretFile, metricsTokenFile } = config;

  // The default id is the one that is surest to be taken.
  if ((config.join !== undefined || config.joinFounders) && !given.has('nodeId')) {
    throw invalid(
      `${flagOf(config.joinFounders ? 'joinFounders' : 'join')} needs --node-id. ` +
        'Give one that "towpath node list" does not show, or that of the node to replace.',
    );
  }

  if (config.joinFounders && !config.cluster?.size) {
    throw invalid('--join-founders needs --cluster, the peer addresses of the founding nodes.');
  }

  if (config.publicListen !== undefined && config.advertisePublic === undefined) {
    throw invalid(
      '--public-listen needs --advertise-public, the address at which its clients reach this node.',
    );
  }

  checkTls(config);
  checkRounds(config);
  checkExposure(config);

  return {
    ...config,
    adminPassword: adminPasswordFile && (await readSecretFile('adminPasswordFile', adminPasswordFile)),
    clusterSecret: clusterSecretFile && (await readSecretFile('clusterSecretFile', clusterSecretFile)),
    acceptedClusterSecret:
      acceptClusterSecretFile && (await readSecretFile('acceptClusterSecretFile', acceptClusterSecretFile)),
    metricsToken: metricsTokenFile && (await readSecretFile('metricsTokenFile', metricsTokenFile)),
  };
}

function valueOf(name: SettingName, given: GivenValue | undefined): unknown {
  const setting: Setting = SETTINGS[name];
  const { value, origin } = given ?? { value: setting.default, origin: flagOf(name) };
  const result = setting.schema(z).optional().safeParse(value);

  if (!result.success) {
    throw invalid(`${origin}: ${result.error.issues[0]?.message}`);
  }

  return result.data;
}

function peerListenOf({ cluster, join, joinFounders, nodeId, peerListen }: Config, isGiven: boolean): string {
  if (cluster === undefined || ((join !== undefined || joinFounders) && !cluster.has(nodeId))) {
    return peerListen;
  }

  const ownEntry = cluster.get(nodeId);

  if (ownEntry === undefined) {
    const ids = [...cluster.keys()].join(', ') || 'none';

    throw invalid(
      `Node ${nodeId} is not in --cluster, which lists ${ids}. Set --node-id, or give a later node --join.`,
    );
  }

  if (isGiven) {
    return peerListen;
  }

  if (!isLoopback(ownEntry)) {
    throw invalid(
      `The other nodes will call this one at ${ownEntry}, but it listens for them only on loopback. ` +
        `Set --peer-listen, such as 0.0.0.0:${parseAddress(ownEntry).port}.`,
    );
  }

  return ownEntry;
}

function checkTls({ tlsCert, tlsKey, tlsCa }: Config): void {
  if ((tlsCert === undefined) !== (tlsKey === undefined)) {
    throw invalid('--tls-cert and --tls-key go together. Give both, or neither.');
  }

  if (tlsCa !== undefined && tlsCert === undefined) {
    throw invalid(
      '--tls-ca checks other nodes over TLS, which is off. Give --tls-cert and --tls-key too, or unset TOWPATH_TLS_CA.',
    );
  }
}

function checkRounds(config: Config): void {
  for (const protection of PROTECTIONS) {
    const phase = config.phaseIn?.[protection];
    const name = PROTECTION_SETTINGS[protection];

    if (phase !== undefined && config[name] === undefined) {
      throw invalid(`--phase-in ${protection}=${phase} needs ${flagOf(name)}. Give it, or remove the phase.`);
    }
  }

  if (config.acceptClusterSecretFile !== undefined && config.clusterSecretFile === undefined) {
    throw invalid(
      '--accept-cluster-secret-file is for a second secret. Give the first in --cluster-secret-file, ' +
        'with --phase-in secret=optional if the running cluster has none yet.',
    );
  }
}

function stageIn(config: Config, protection: Protection): Stage {
  return stageOf(config[PROTECTION_SETTINGS[protection]] !== undefined, config.phaseIn?.[protection]);
}

/** What anyone who can connect may do, for want of which setting. */
export function openingsOf(
  config: Config,
): { readonly lack: string; readonly flag: string; readonly risk: string }[] {
  const guards = [
    { protection: 'access-control', noun: 'access control', risk: 'read, write and delete' },
    { protection: 'secret', noun: 'cluster secret', risk: 'pose as a node' },
  ] as const;

  return guards
    .filter(({ protection }) => !isClosed(stageIn(config, protection)))
    .map(({ protection, noun, risk }) =>
      stageIn(config, protection) === 'off'
        ? { lack: `no ${noun}`, risk, flag: flagOf(PROTECTION_SETTINGS[protection]) }
        : { lack: `no required ${noun}`, risk, flag: `--phase-in ${protection}=required` },
    );
}

const LISTENERS = ['listen', 'httpListen', 'peerListen', 'publicListen'] as const;

/** The first listener that is beyond loopback. */
export function exposedListener(config: Config): (typeof LISTENERS)[number] | undefined {
  return LISTENERS.find((name) => config[name] !== undefined && !isLoopback(config[name]));
}

function checkExposure(config: Config): void {
  const exposed = exposedListener(config);
  const openings = openingsOf(config);

  if (exposed !== undefined && openings[0] !== undefined && !config.insecure) {
    throw invalid(
      `${flagOf(exposed)} ${config[exposed]} is beyond loopback, and there is ` +
        `${openings.map(({ lack }) => lack).join(' and ')}: anyone who can connect may ${openings[0].risk}.\n` +
        `Give ${openings.map(({ flag }) => flag).join(' and ')}, listen on 127.0.0.1, ` +
        'or pass --insecure on a network that you trust.',
    );
  }
}

/** Any name but `localhost` counts as beyond loopback, since what it resolves to can change. */
function isLoopback(address: string): boolean {
  const { host } = parseAddress(address);
  const loopback = new BlockList();

  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');

  return host.toLowerCase() === 'localhost' || loopback.check(host, isIP(host) === 6 ? 'ipv6' : 'ipv4');
}
