// Reads a node's certificate, key and authorities, and checks that they can be served. No error shows a key.

import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { createSecureContext } from 'node:tls';
import { messageOf, TowpathError } from '../base/error.js';
import { decodeText } from '../base/saved-text.js';
import type { TlsMaterial } from '../env/tls-source.js';

/** The paths of the files. */
export type CertificatePaths = { readonly [Part in keyof TlsMaterial]: TlsMaterial[Part] };

type Part = keyof TlsMaterial;

const CERTIFICATE_START = /(?=-----BEGIN CERTIFICATE-----)/;

function invalid(paths: CertificatePaths, part: Part, message: string): TowpathError {
  return new TowpathError('INVALID_SETTING', `--tls-${part} ${paths[part]}: ${message}`);
}

export async function readMaterial(paths: CertificatePaths): Promise<TlsMaterial> {
  async function read(part: Part, path: string): Promise<string> {
    const bytes = await readFile(path).catch((error: unknown) => {
      throw invalid(paths, part, `Cannot read the file (${messageOf(error)}). Check the path.`);
    });

    return decodeText(bytes) ?? '';
  }

  return {
    cert: await read('cert', paths.cert),
    key: await read('key', paths.key),
    ca: paths.ca === undefined ? undefined : await read('ca', paths.ca),
  };
}

/** Returns the first. Each is parsed, because OpenSSL passes over a chain's half-written end in silence. */
function checkCertificates(paths: CertificatePaths, part: Part, text: string): X509Certificate {
  const blocks = text.split(CERTIFICATE_START).filter((block) => block.search(CERTIFICATE_START) === 0);
  let certificates: X509Certificate[];

  try {
    certificates = blocks.map((block) => new X509Certificate(block));
  } catch {
    throw invalid(paths, part, 'A certificate in the file is cut short or damaged. Write the file again.');
  }

  if (certificates[0] === undefined) {
    throw invalid(paths, part, 'The file holds no certificate. Give one in PEM, with "BEGIN CERTIFICATE".');
  }

  return certificates[0];
}

function checkKey(paths: CertificatePaths, text: string): KeyObject {
  if (/BEGIN ENCRYPTED|Proc-Type: 4,ENCRYPTED/.test(text)) {
    throw invalid(paths, 'key', 'The key has a passphrase. Remove it with "openssl pkey".');
  }

  try {
    return createPrivateKey(text);
  } catch {
    throw invalid(paths, 'key', 'The file holds no whole private key. Give one in PEM.');
  }
}

/** Returns the node's own certificate. */
export function checkMaterial(paths: CertificatePaths, material: TlsMaterial): X509Certificate {
  const certificate = checkCertificates(paths, 'cert', material.cert);

  if (!certificate.checkPrivateKey(checkKey(paths, material.key))) {
    throw invalid(paths, 'key', `It is not the key of the first certificate in ${paths.cert}. Give a pair.`);
  }

  if (material.ca !== undefined) {
    checkCertificates(paths, 'ca', material.ca);
  }

  try {
    createSecureContext(material);
  } catch (error) {
    throw invalid(paths, 'cert', `TLS cannot use it (${messageOf(error)}). Make another.`);
  }

  return certificate;
}
