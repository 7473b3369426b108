// How far one connection has come with SASL. The user name and password are an application's key and secret, or a
// user's name and password.

import { ScramExchange, type ScramHash } from '../access/scram.js';
import { assert } from '../base/assert.js';
import { TowpathError } from '../base/error.js';
import { randomId } from '../base/ids.js';
import { Caller, type Credentials, type Gate, type Purpose } from '../broker/gate.js';
import type { Random } from '../env/random.js';

/** Its name in the audit log. Each request is checked as it comes. */
const PURPOSE: Purpose = { action: 'kafka', isLasting: true };

const SCRAM_HASHES: Readonly<Record<string, ScramHash>> = {
  'SCRAM-SHA-256': 'sha256',
  'SCRAM-SHA-512': 'sha512',
};

interface Applicant {
  readonly address: string | undefined;
  readonly socket: Credentials['connection'];
  readonly signal: AbortSignal;
  end(cause: string): void;
}

type Step = (token: string) => Promise<string>;

export class SignIn {
  /** Absent until the client has signed in, or has gone on without where it may. */
  caller: Caller | undefined;

  /** After version 0 of the handshake, tokens come as bare frames, with no header. */
  expectsBareToken = false;
  private next: Step | undefined;

  constructor(
    private readonly gate: Gate,
    private readonly random: Random,
    private readonly client: Applicant,
  ) {}

  /** Whether the client is served nothing until it has signed in. */
  get isDue(): boolean {
    return this.caller === undefined && this.gate.isEnforced;
  }

  /** Without access control no secret is known, and so none can be answered as SCRAM asks. */
  get mechanisms(): string[] {
    return ['PLAIN', ...(this.gate.permits.stage === 'off' ? [] : Object.keys(SCRAM_HASHES))];
  }

  /** A connection signs in once, and stays so for as long as its credentials hold. */
  get mayBegin(): boolean {
    return this.next === undefined && !this.caller?.permit.isEnforced;
  }

  get isUnderWay(): boolean {
    return this.next !== undefined;
  }

  /** For a request that needs a caller. Only now is it known that the client does without SASL. */
  ensureCaller(request: string): void {
    const { gate, client } = this;

    if (this.isDue) {
      throw new TowpathError(
        'UNAUTHENTICATED',
        `Access control is on, and ${request} came before a SASL sign-in.`,
      );
    }

    if (this.caller === undefined) {
      const admitted = gate.admit({ clientAddress: client.address }, PURPOSE, client);

      assert(admitted instanceof Caller, 'a caller who needs no credentials is admitted at once');
      this.caller = admitted;
    }
  }

  begin(mechanism: string, { isBare }: { readonly isBare: boolean }): void {
    const hash = SCRAM_HASHES[mechanism];

    this.expectsBareToken = isBare;
    this.next = hash === undefined ? (token) => this.plain(token) : (token) => this.scram(hash, token);
  }

  /** Takes the client's next token, and resolves with the server's. It rejects if the sign-in has failed. */
  async step(token: Buffer): Promise<Buffer> {
    const { next } = this;

    this.next = undefined;

    const answer = Buffer.from((await next?.(token.toString())) ?? '');

    this.expectsBareToken &&= this.isUnderWay;

    return answer;
  }

  private async plain(token: string): Promise<string> {
    const [actsAs, name, secret, ...more] = token.split('\0');

    if (
      name === undefined ||
      secret === undefined ||
      more.length > 0 ||
      name.includes(':') ||
      (actsAs && actsAs !== name)
    ) {
      throw new TowpathError(
        'UNAUTHENTICATED',
        'A PLAIN token is one user name and its password, each after a zero byte.',
      );
    }

    await this.admit({ token: `${name}:${secret}` });

    return '';
  }

  private async scram(hash: ScramHash, clientFirst: string): Promise<string> {
    const exchange = new ScramExchange(hash, clientFirst, randomId(this.random));
    const { challenge, credentialsOf } = await this.gate.beginScram(exchange, this.client);

    this.next = async (clientFinal) => {
      await this.admit(credentialsOf(clientFinal));

      return exchange.signature;
    };

    return challenge;
  }

  private async admit(credentials: Credentials): Promise<void> {
    const { client } = this;
    const caller = await this.gate.admit(
      { ...credentials, clientAddress: client.address, connection: client.socket },
      PURPOSE,
      client,
    );

    this.caller = caller;

    if (caller.permit.isEnforced) {
      caller.watch(client.signal).catch((error: unknown) => {
        caller.noteFailure(error);

        return client.signal.aborted ? undefined : client.end(TowpathError.from(error).message);
      });
    }
  }
}
