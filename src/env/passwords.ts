// Slow hashes of people's passwords. No call holds up the event loop.

export interface Passwords {
  /** Salted, and spelt with its method and costs. */
  hash(password: string): Promise<string>;

  /** Without a hash it is false, and takes as long. */
  verify(password: string, hash: string | undefined): Promise<boolean>;

  /** PBKDF2, as SCRAM has it. */
  stretch(password: string, salt: Uint8Array, iterations: number, hash: 'sha256' | 'sha512'): Promise<Buffer>;
}
