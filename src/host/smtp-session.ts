// One connection to the operator's relay. Nodemailer's own pool is not used, because it cannot take a mail back:
// one that had timed out would still be sent, beside its retry.

import SMTPConnection from 'nodemailer/lib/smtp-connection';
import { SECOND_MS } from '../base/units.js';
import { classifyAddress } from './destination-guard.js';
import { type Credentials, credentialsOf } from './url-credentials.js';

const IDLE_MS = 10 * SECOND_MS;

function isOnLoopback({ hostname }: URL): boolean {
  return hostname === 'localhost' || classifyAddress(hostname) === 'loopback';
}

function optionsOf(relay: URL, isLocal: boolean): SMTPConnection.Options {
  const host = relay.hostname.replace(/^\[(.*)\]$/, '$1');
  const secure = relay.protocol === 'smtps:';

  return {
    host,
    port: Number(relay.port) || (secure ? 465 : 587),
    secure,
    socketCloseTimeout: 0,

    // A password crosses no network in the clear.
    requireTLS: !isLocal && credentialsOf(relay) !== undefined,

    // A relay on this machine often offers STARTTLS with a certificate of its own making.
    tls: { rejectUnauthorized: secure || !isLocal },
  };
}

export class SmtpSession {
  isClosed = false;

  private readonly connection: SMTPConnection;
  private readonly credentials: Credentials | undefined;
  private isReady = false;
  private failStep: ((error: Error) => void) | undefined;
  private idleTimer: NodeJS.Timeout | undefined;

  constructor(relay: URL, isLocal = isOnLoopback(relay)) {
    this.credentials = credentialsOf(relay);
    this.connection = new SMTPConnection(optionsOf(relay, isLocal));
    this.connection.on('error', (error: Error) => this.close(error));
    this.connection.on('end', () => this.close());
  }

  /** Resolves with the relay's last reply. After a failure the session is of no more use. */
  async send(envelope: SMTPConnection.Envelope, message: Buffer): Promise<string> {
    const { connection, credentials } = this;

    clearTimeout(this.idleTimer);

    if (!this.isReady) {
      await this.step((done) => connection.connect(done));

      if (credentials !== undefined) {
        await this.step((done) => connection.login({ ...credentials }, done));
      }

      this.isReady = true;
    }

    const sent = await this.step<SMTPConnection.SentMessageInfo>((done) =>
      connection.send(envelope, message, done),
    );

    this.idleTimer = setTimeout(() => this.quit(), IDLE_MS).unref();

    return sent?.response ?? '';
  }

  close(cause = new Error('The connection was closed')): void {
    if (!this.isClosed) {
      this.isClosed = true;
      clearTimeout(this.idleTimer);
      this.failStep?.(cause);
      this.connection.close();
    }
  }

  private quit(): void {
    this.connection.quit();
    this.close();
  }

  /** A broken connection is told by an event, and the step's callback may then never be called. */
  private step<T>(start: (done: (error?: Error | null, value?: T) => void) => void): Promise<T | undefined> {
    return new Promise((resolve, reject) => {
      this.failStep = reject;
      start((error, value) => (error ? reject(error) : resolve(value)));
    });
  }
}
