// Every setting of a node, declared once. Its flag, variable, YAML key, validation and help follow from here.
//
// Each command loads this file to build its help, so zod is handed to the schemas and not imported.

import type { z, ZodType } from 'zod';
import { DEFAULT_ADDRESS, formatAddress, parseAddress } from '../../base/address.js';
import { messageOf, quote, TowpathError } from '../../base/error.js';
import type { NodeId } from '../../base/ids.js';
import { MIB, parseSize } from '../../base/units.js';
import { TOPIC_ROWS, TOPIC_SETTINGS } from '../../settings/topic.js';
import { parseOrigin } from './origin.js';
import { parsePhaseIn } from './phase-in.js';
import { parseRange, parseSender, parseSmtpUrl } from './push.js';

type Zod = typeof z;

export interface Setting {
  /** What stands for the value in the help. A setting without one is a switch, whose flag turns it from its default. */
  readonly placeholder?: string;
  readonly help: string;

  /** Whether the flag may be given several times. Its values are then joined by commas. */
  readonly isRepeatable?: boolean;

  /** Spelled as a user would give it. */
  readonly default?: string;

  /** Flags and variables are text, and YAML scalars are read as text too, so one schema serves all three. */
  readonly schema: (zod: Zod) => ZodType;
}

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const;

export type LogLevel = (typeof LOG_LEVELS)[number];

/** Node ids are `uint32` on the wire, where 0 stands for no node. */
const MAX_NODE_ID = 2 ** 32 - 1;

function invalid(message: string): TowpathError {
  return new TowpathError('INVALID_SETTING', message);
}

/** Makes a schema's transform of a parser that throws. */
function readWith<Input, Output>(
  parse: (input: Input) => Output,
): (input: Input, context: z.RefinementCtx) => Output {
  return (input, context) => {
    try {
      return parse(input);
    } catch (error) {
      context.addIssue(messageOf(error));

      return undefined as never;
    }
  };
}

function text<T>(parse: (text: string) => T): (zod: Zod) => ZodType<T> {
  return (zod) => zod.string('Write one value, not a list or a mapping.').transform(readWith(parse));
}

function switchSchema(zod: Zod): ZodType<boolean> {
  return zod.stringbool('Write true or false.');
}

function pathOf(kind: 'directory' | 'file'): (zod: Zod) => ZodType<string> {
  return text((path) => {
    if (path.trim() === '') {
      throw invalid(`It is empty. Write the path of a ${kind}.`);
    }

    if (/^~(?:[/\\]|$)/.test(path)) {
      throw invalid(`${quote(path)} begins with ~, which only a shell expands. Write the path in full.`);
    }

    if (/^[“”‘’]/.test(path)) {
      throw invalid(`${quote(path)} begins with a curly quote. Use straight quotes, or none.`);
    }

    if (/\p{Cc}/u.test(path)) {
      throw invalid(
        `${quote(path)} has a control character. In YAML, put a path with backslashes in single quotes.`,
      );
    }

    return path;
  });
}

function parseNodeId(spelling: string): NodeId {
  const id = /^\d+$/.test(spelling.trim()) ? Number(spelling) : 0;

  if (id < 1 || id > MAX_NODE_ID) {
    throw invalid(`${quote(spelling)} is not a node id. Write a whole number from 1 to ${MAX_NODE_ID}.`);
  }

  return id;
}

function parseSiteName(spelling: string): string {
  const name = spelling.trim();

  if (!/^[\w./:-]{1,253}$/.test(name)) {
    throw invalid(`${quote(spelling)} is not a name. Use up to 253 letters, digits and ". _ - / :".`);
  }

  return name;
}

function parsePartitions(spelling: string): number {
  const partitions = TOPIC_ROWS.partitions.parse(spelling);

  TOPIC_SETTINGS.check({ partitions });

  return partitions;
}

function parseMoveRate(spelling: string): number {
  const bytes = parseSize(spelling);

  if (bytes < MIB) {
    throw invalid(`${quote(spelling)} a second is too slow for a move. Write at least 1MiB.`);
  }

  return bytes;
}

function parseLogLevel(spelling: string): LogLevel {
  const level = LOG_LEVELS.find((candidate) => candidate === spelling.trim().toLowerCase());

  if (level === undefined) {
    throw invalid(`${quote(spelling)} is not a log level. Write one of ${LOG_LEVELS.join(', ')}.`);
  }

  return level;
}

function parseListenAddress(spelling: string): string {
  return formatAddress(parseAddress(spelling));
}

function parseReachableAddress(spelling: string): string {
  const address = parseAddress(spelling);

  if (address.port === 0 || address.host === '0.0.0.0' || address.host === '::') {
    throw invalid(
      `Nothing can connect to ${quote(spelling)}. Write the host and port where the node is reached.`,
    );
  }

  return formatAddress(address);
}

function parsePublicHttp(spelling: string): string {
  const [, scheme = '', address = ''] = /^(https?:\/\/)?(.*?)\/?$/is.exec(spelling.trim()) ?? [];

  return scheme.toLowerCase() + parseReachableAddress(address);
}

function parseCluster(entries: readonly string[]): ReadonlyMap<NodeId, string> {
  const cluster = new Map<NodeId, string>();

  for (const entry of entries) {
    const separator = entry.indexOf('=');

    if (separator < 0) {
      throw invalid(`${quote(entry)} is not ID=HOST:PORT. Write, say, 1=10.0.0.1:7402,2=10.0.0.2:7402.`);
    }

    const id = parseNodeId(entry.slice(0, separator));
    const address = parseReachableAddress(entry.slice(separator + 1));

    if (cluster.has(id) || [...cluster.values()].includes(address)) {
      throw invalid(`${quote(entry)} repeats an id or an address. Give each node its own.`);
    }

    cluster.set(id, address);
  }

  return cluster;
}

/** For `NAME=VALUE` entries, which YAML may also give as a list or a mapping. */
function entries<T>(parse: (entries: readonly string[]) => T, advice: string): (zod: Zod) => ZodType<T> {
  return (zod) => {
    const spellings = [
      zod.string().transform((list) => list.split(',')),
      zod.array(zod.string()),
      zod
        .record(zod.string(), zod.string())
        .transform((map) => Object.entries(map).map((pair) => pair.join('='))),
    ] as const;

    return zod.union(spellings, advice).transform(readWith(parse));
  };
}

function listOf<T>(parse: (text: string) => T, advice: string): (zod: Zod) => ZodType<readonly T[]> {
  return (zod) =>
    zod
      .union([zod.string().transform((list) => list.split(',')), zod.array(zod.string())], advice)
      .transform(readWith((items: string[]) => items.map(parse)));
}

export const SETTINGS = {
  dataDir: {
    placeholder: 'dir',
    help: 'where the node keeps its data',
    default: './towpath-data',
    schema: pathOf('directory'),
  },
  nodeId: {
    placeholder: 'id',
    help: "this node's number in the cluster",
    default: '1',
    schema: text(parseNodeId),
  },
  zone: {
    placeholder: 'name',
    help: "this node's rack or availability zone; a partition's replicas go to different zones",
    schema: text(parseSiteName),
  },
  machine: {
    placeholder: 'name',
    help: "this node's machine, so that replicas go to different ones; without it, the host name",
    schema: text(parseSiteName),
  },
  listen: {
    placeholder: 'host:port',
    help: 'the address for gRPC and Kafka clients; port 0 picks a free one',
    default: DEFAULT_ADDRESS,
    schema: text(parseListenAddress),
  },
  httpListen: {
    placeholder: 'host:port',
    help: 'the address of the HTTP API and the health checks; port 0 picks a free one',
    default: '127.0.0.1:7401',
    schema: text(parseListenAddress),
  },
  peerListen: {
    placeholder: 'host:port',
    help: "the address for other nodes; with --cluster, this node's entry there if that is on loopback",
    default: '127.0.0.1:7402',
    schema: text(parseListenAddress),
  },
  publicListen: {
    placeholder: 'host:port',
    help: "a second address for clients; those who connect to it are given each node's --advertise-public",
    schema: text(parseListenAddress),
  },
  kafka: {
    help: 'serve only gRPC to clients, and no Kafka',
    default: 'true',
    schema: switchSchema,
  },
  autoCreateTopics: {
    help: 'create a missing topic when a Kafka client asks for that and has the right to',
    default: 'false',
    schema: switchSchema,
  },
  defaultPartitions: {
    placeholder: 'count',
    help: 'the partitions of a topic that a Kafka client creates without giving a count',
    default: '1',
    schema: text(parsePartitions),
  },
  cluster: {
    placeholder: 'id=host:port,...',
    help: 'peer addresses of the founding nodes, the same on each; without it, a cluster of one node',
    schema: entries(parseCluster, 'Write ID=HOST:PORT entries, or a mapping from ids to addresses.'),
  },
  join: {
    placeholder: 'host:port',
    help: "a running node's peer address, through which a new data directory joins its cluster; needs --node-id",
    schema: text(parseReachableAddress),
  },
  joinFounders: {
    help: 'if --cluster does not list this node, join through any node that it lists; needs --node-id',
    default: 'false',
    schema: switchSchema,
  },
  advertise: {
    placeholder: 'host:port',
    help: 'where clients reach this node, if not at --listen',
    schema: text(parseReachableAddress),
  },
  advertiseHttp: {
    placeholder: 'host:port',
    help: 'where HTTP clients reach this node, if not at --http-listen',
    schema: text(parseReachableAddress),
  },
  advertisePeer: {
    placeholder: 'host:port',
    help: 'where other nodes reach this node, if not at --peer-listen',
    schema: text(parseReachableAddress),
  },
  advertisePublic: {
    placeholder: 'host:port',
    help: 'where clients outside the network reach this node; shown with each topic',
    schema: text(parseReachableAddress),
  },
  advertisePublicHttp: {
    placeholder: 'host:port',
    help: 'where HTTP clients outside the network reach this node; begin it with https:// if a proxy there ends TLS',
    schema: text(parsePublicHttp),
  },
  corsOrigin: {
    placeholder: 'url...',
    help: 'let web pages from this origin, such as https://app.example.com, call the HTTP API; repeatable',
    isRepeatable: true,
    schema: listOf(parseOrigin, 'Write a list of origins.'),
  },
  adminPasswordFile: {
    placeholder: 'file',
    help: 'a file with the password of the user admin; it turns access control on',
    schema: pathOf('file'),
  },
  clusterSecretFile: {
    placeholder: 'file',
    help: 'a file with the secret by which nodes authenticate each other, the same on every node',
    schema: pathOf('file'),
  },
  acceptClusterSecretFile: {
    placeholder: 'file',
    help: 'a file with a second secret to accept from other nodes, while the secret is rotated',
    schema: pathOf('file'),
  },
  metricsTokenFile: {
    placeholder: 'file',
    help: 'a file with a bearer token that gives access to /metrics and nothing else',
    schema: pathOf('file'),
  },
  tlsCert: {
    placeholder: 'file',
    help: 'the PEM certificate chain for all three ports, which turns TLS on; reloaded when it changes',
    schema: pathOf('file'),
  },
  tlsKey: {
    placeholder: 'file',
    help: 'the PEM private key of that certificate',
    schema: pathOf('file'),
  },
  tlsCa: {
    placeholder: 'file',
    help: "the PEM authorities that other nodes' certificates must come from; without it, they are not checked",
    schema: pathOf('file'),
  },
  phaseIn: {
    placeholder: 'name=phase',
    help: 'turn on secret, tls or access-control with no outage: restart each node with optional, then with required, then without this; repeatable',
    isRepeatable: true,
    schema: entries(parsePhaseIn, 'Write entries such as tls=optional, or a mapping from names to phases.'),
  },
  minFreeBytes: {
    placeholder: 'size',
    help: 'refuse writes below this much free disk space; without it, 256MiB or a tenth of the disk if that is less',
    schema: text(parseSize),
  },
  moveRate: {
    placeholder: 'size',
    help: 'the most that this node copies to new replicas in a second, on top of what is being written',
    default: '100MiB',
    schema: text(parseMoveRate),
  },
  distrustUncleanStop: {
    help: 'take every unclean stop for a power cut; for volumes that can lose writes while the machine stays up',
    default: 'false',
    schema: switchSchema,
  },
  pushAllow: {
    placeholder: 'cidr',
    help: 'let subscriptions push to this range of loopback, private or other special addresses; repeatable',
    isRepeatable: true,
    schema: listOf(parseRange, 'Write a list of ranges.'),
  },
  smtpUrl: {
    placeholder: 'url',
    help: 'the relay for mail subscriptions, as smtp[s]://[user:password@]host[:port]; without it, no mail is sent',
    schema: text(parseSmtpUrl),
  },
  mailFrom: {
    placeholder: 'address',
    help: "the sender of that mail; without it, towpath at this machine's name",
    schema: text(parseSender),
  },
  logLevel: {
    placeholder: 'level',
    help: `one of ${LOG_LEVELS.join(', ')}`,
    default: 'info',
    schema: text(parseLogLevel),
  },
  insecure: {
    help: 'allow listening beyond loopback without access control or without a cluster secret',
    default: 'false',
    schema: switchSchema,
  },
} as const satisfies Record<string, Setting>;

export type SettingName = keyof typeof SETTINGS;

export const SETTING_NAMES = Object.keys(SETTINGS) as SettingName[];

/** A setting without a default may be absent. */
export type Config = {
  readonly [Name in SettingName]:
    | z.output<ReturnType<(typeof SETTINGS)[Name]['schema']>>
    | ((typeof SETTINGS)[Name] extends { default: string } ? never : undefined);
};

/** The YAML key, as in `data-dir`. */
export function keyOf(name: SettingName): string {
  return name.replaceAll(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`);
}

export function flagOf(name: SettingName): string {
  const { default: fallback }: Setting = SETTINGS[name];

  return `--${fallback === 'true' ? 'no-' : ''}${keyOf(name)}`;
}

export function variableOf(name: SettingName): string {
  return `TOWPATH_${keyOf(name).replaceAll('-', '_').toUpperCase()}`;
}
