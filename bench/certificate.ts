// Makes certificates and authorities for the benchmark and the tests, so that none needs an outside program.

import { generateKeyPairSync, randomBytes, sign, X509Certificate } from 'node:crypto';

const ECDSA_WITH_SHA256 = '2a8648ce3d040302';
const COMMON_NAME = '550403';
const ALTERNATIVE_NAMES = '551d11';
const BASIC_CONSTRAINTS = '551d13';

export interface Certificate {
  readonly name: string;

  /** Both in PEM. */
  readonly cert: string;
  readonly key: string;
}

interface CertificateOptions {
  readonly issuer?: Certificate;
  readonly host?: string;
  readonly until?: string;
}

type Part = Uint8Array | string | readonly number[];

/** One DER value, of less than 64 KiB. */
function der(tag: number, ...parts: Part[]): Buffer {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = content;
  const long = length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255];

  return Buffer.concat([Buffer.from([tag, ...(length < 128 ? [length] : long)]), content]);
}

const sequence = (...parts: Part[]): Buffer => der(0x30, ...parts);
const oid = (hex: string): Buffer => der(6, Buffer.from(hex, 'hex'));
const nameOf = (name: string): Buffer => sequence(der(0x31, sequence(oid(COMMON_NAME), der(0x0c, name))));
const extension = (id: string, value: Buffer): Buffer => sequence(oid(id), der(4, value));

/** Good for 127.0.0.1, unless `host` names another. Without an issuer it signs itself, and can issue others. */
export function makeCertificate(
  name: string,
  { issuer, host, until = '21200101000000Z' }: CertificateOptions = {},
): Certificate {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const algorithm = sequence(oid(ECDSA_WITH_SHA256));
  const extensions = sequence(
    extension(ALTERNATIVE_NAMES, sequence(host ? der(0x82, host) : der(0x87, [127, 0, 0, 1]))),
    extension(BASIC_CONSTRAINTS, issuer ? sequence() : sequence(der(1, [255]))),
  );
  const signed = sequence(
    der(0xa0, der(2, [2])),
    der(2, [1], randomBytes(8)),
    algorithm,
    nameOf(issuer?.name ?? name),
    sequence(der(0x17, '200101000000Z'), der(0x18, until)),
    nameOf(name),
    publicKey.export({ type: 'spki', format: 'der' }),
    der(0xa3, extensions),
  );
  const signature = sign('sha256', signed, issuer?.key ?? privateKey);

  return {
    name,
    cert: new X509Certificate(sequence(signed, algorithm, der(3, [0], signature))).toString(),
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString().toString(),
  };
}
