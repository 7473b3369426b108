// Slow hashes of people's passwords. Neither call holds up the event loop.

export interface Passwords {
  /** Salted, and spelt with its method and costs. */
  hash(password: string): Promise<string>;

  /** Without a hash it is false, and takes as long. */
  verify(password: string, hash: string | undefined): Promise<boolean>;
}
