// How to connect to the source, from properties with librdkafka's names. No error shows a value that could be a secret.

import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { type ConnectionOptions, createSecureContext } from 'node:tls';
import { messageOf, quote } from '../../base/error.js';
import { decodeText } from '../../base/saved-text.js';
import { formatSize, MIB } from '../../base/units.js';
import { holdsCertificate } from '../../client/connection/security.js';
import { UsageError } from '../terminal/usage.js';
import { type Credentials, MECHANISMS } from './sasl.js';

const MAX_FILE_BYTES = MIB;
const PROTOCOLS = ['plaintext', 'ssl', 'sasl_plaintext', 'sasl_ssl'] as const;
const NAMES = [
  'client.id',
  'security.protocol',
  'sasl.mechanism',
  'sasl.username',
  'sasl.password',
  'ssl.ca.location',
  'ssl.certificate.location',
  'ssl.key.location',
  'ssl.key.password',
  'ssl.endpoint.identification.algorithm',
] as const;

type Name = (typeof NAMES)[number];
type Given = ReadonlyMap<Name, string>;

export interface Properties {
  readonly clientId: string;
  readonly tls: ConnectionOptions | undefined;
  readonly sasl: Credentials | undefined;
}

/** Those of the command line count over the file's. */
export async function readProperties(
  file: string | undefined,
  pairs: readonly string[],
): Promise<Properties> {
  const lines = file === undefined ? [] : (await readText('--properties', file)).split('\n');
  const given = new Map([
    ...lines.flatMap((line, place) =>
      /^\s*(#|$)/.test(line)
        ? []
        : [parsePair(line.trim().replace(/\s*=\s*/, '='), `Line ${place + 1} of ${file}`)],
    ),
    ...pairs.map((pair) => parsePair(pair, '-X')),
  ]);
  const protocol = choiceOf(given, 'security.protocol', PROTOCOLS) ?? 'plaintext';

  // To ignore one would be to connect with less security than was asked for.
  for (const layer of ['ssl', 'sasl']) {
    const unused = [...given.keys()].find((name) => name.startsWith(layer) && !protocol.includes(layer));

    if (unused !== undefined) {
      throw new UsageError(
        `${unused} has no effect with security.protocol=${protocol}. ` +
          `Set that to ${PROTOCOLS.filter((each) => each.includes(layer)).join(' or ')}.`,
      );
    }
  }

  return {
    clientId: given.get('client.id') ?? 'towpath-import',
    tls: protocol.includes('ssl') ? await tlsOf(given) : undefined,
    sasl: protocol.includes('sasl') ? saslOf(given) : undefined,
  };
}

function parsePair(text: string, place: string): [Name, string] {
  const [, spelling, value] = /^([a-z_]+(?:\.[a-z\d_]+)+)=(.*)$/is.exec(text) ?? [];
  const name = NAMES.find((known) => known === spelling?.replace('mechanisms', 'mechanism'));

  if (spelling === undefined || value === undefined) {
    throw new UsageError(`${place} is not a property. Write NAME=VALUE, such as security.protocol=sasl_ssl.`);
  }

  if (name === undefined) {
    throw new UsageError(`${place} has the unknown property ${quote(spelling)}. Use ${NAMES.join(', ')}.`);
  }

  return [name, value];
}

function choiceOf<Choice extends string>(
  given: Given,
  name: Name,
  choices: readonly Choice[],
): Choice | undefined {
  const value = given.get(name)?.toLowerCase();
  const choice = choices.find((each) => each.toLowerCase() === value);

  if (value !== undefined && choice === undefined) {
    throw new UsageError(`${name} must be one of ${choices.join(', ')}.`);
  }

  return choice;
}

function saslOf(given: Given): Credentials {
  const mechanism = choiceOf(given, 'sasl.mechanism', MECHANISMS);
  const [username, password] = [given.get('sasl.username'), given.get('sasl.password')];

  if (!mechanism || !username || !password) {
    throw new UsageError(
      `SASL needs sasl.mechanism (${MECHANISMS.join(', ')}), sasl.username and sasl.password. Give all three.`,
    );
  }

  return { mechanism, username, password };
}

async function tlsOf(given: Given): Promise<ConnectionOptions> {
  const [ca, cert, key] = await Promise.all(
    (['ssl.ca.location', 'ssl.certificate.location', 'ssl.key.location'] as const).map(async (name) => {
      const path = given.get(name);

      return path === undefined ? undefined : readText(name, path);
    }),
  );
  const checksName = choiceOf(given, 'ssl.endpoint.identification.algorithm', ['https', 'none']) !== 'none';

  if (ca !== undefined && !holdsCertificate(ca)) {
    throw new UsageError('The file of ssl.ca.location holds no certificate. Give a PEM file.');
  }

  if ((cert === undefined) !== (key === undefined)) {
    throw new UsageError('ssl.certificate.location and ssl.key.location go together. Give both.');
  }

  try {
    const secureContext = createSecureContext({ ca, cert, key, passphrase: given.get('ssl.key.password') });

    return checksName ? { secureContext } : { secureContext, checkServerIdentity: () => undefined };
  } catch (error) {
    throw new UsageError(
      `The client's certificate and key cannot be used (${messageOf(error)}). Give PEM files that match, and check ssl.key.password.`,
    );
  }
}

async function readText(source: string, path: string): Promise<string> {
  // A stream, since the path may be a pipe.
  const bytes = await buffer(createReadStream(path, { end: MAX_FILE_BYTES })).catch((error: unknown) => {
    throw new UsageError(`Cannot read the file of ${source} (${messageOf(error)}). Check the path.`);
  });
  const text = bytes.length > MAX_FILE_BYTES ? undefined : decodeText(bytes);

  if (text === undefined) {
    throw new UsageError(
      `The file of ${source} is not text of at most ${formatSize(MAX_FILE_BYTES)}. Check the path.`,
    );
  }

  return text;
}
