// Reads a password or a secret from a file, however it was saved. No error shows what the file holds.

import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { messageOf, TowpathError } from '../../base/error.js';
import { decodeText } from '../../base/saved-text.js';
import { formatSize, KIB } from '../../base/units.js';
import { flagOf } from './settings.js';

const MAX_FILE_BYTES = 4 * KIB;

const KINDS = {
  adminPasswordFile: { noun: 'password', minLength: 8, isOneLine: true },
  metricsTokenFile: { noun: 'token', minLength: 16, isOneLine: true },

  // Tools that write long keys wrap them.
  clusterSecretFile: { noun: 'secret', minLength: 16, isOneLine: false },
  acceptClusterSecretFile: { noun: 'secret', minLength: 16, isOneLine: false },
};

/** White space around a line is no part of the secret: shells and editors add it unseen. */
export async function readSecretFile(setting: keyof typeof KINDS, path: string): Promise<string> {
  const { noun, minLength, isOneLine } = KINDS[setting];
  const advice = `Write a ${noun} of at least ${minLength} characters in it, say from "openssl rand -base64 24".`;
  const invalid = (message: string): TowpathError =>
    new TowpathError('INVALID_SETTING', `${flagOf(setting)} ${path}: ${message}`);

  // A stream, since the path may be a pipe, or a device that never ends.
  const bytes = await buffer(createReadStream(path, { end: MAX_FILE_BYTES })).catch((error: unknown) => {
    throw invalid(`Cannot read the file (${messageOf(error)}). Check the path.`);
  });

  if (bytes.length > MAX_FILE_BYTES) {
    throw invalid(`The file has more than ${formatSize(MAX_FILE_BYTES)}. It should hold only the ${noun}.`);
  }

  const text = decodeText(bytes);

  if (text === undefined) {
    throw invalid(`The file is not UTF-8 text. ${advice}`);
  }

  const secret = text.trim().replaceAll(/\s*\n\s*/g, '\n');

  if (isOneLine && secret.includes('\n')) {
    throw invalid(`The file has several lines. It should hold only the ${noun}.`);
  }

  if (Array.from(secret).length < minLength) {
    throw invalid(`${secret === '' ? 'The file is empty' : `The ${noun} is too short`}. ${advice}`);
  }

  return secret;
}
