// The real way out to endpoints and mailboxes. The mail sender is loaded at its first use, since nodemailer would add
// to the start of every node.

import { hostname } from 'node:os';
import type { HttpPost, Mail, Outbound, PushResult } from '../env/outbound.js';
import { DestinationGuard } from './destination-guard.js';
import { HttpSender } from './http-sender.js';
import type { MailSender } from './mail-sender.js';
import type { Resolver } from './name-cache.js';
import { CANCELLED, describeFailure } from './push-failure.js';

const NO_RELAY = 'This node has no mail relay. Start every node with --smtp-url.';

export interface OutboundOptions {
  /** CIDR ranges that may be pushed to beside public addresses. The relay needs none: the operator chose it. */
  readonly pushAllow?: readonly string[];

  /** Default: none, and mail is refused. */
  readonly smtpUrl?: string;

  /** Default: `towpath` at this machine's name. */
  readonly mailFrom?: string;

  /** Default: the system's. */
  readonly resolver?: Resolver;

  /** The certificates that HTTPS trusts, in PEM. Default: Node's. */
  readonly ca?: string;
}

export class RealOutbound implements Outbound {
  private readonly guard: DestinationGuard;
  private readonly relay: URL | undefined;
  private httpSender: HttpSender | undefined;
  private mailSender: MailSender | undefined;
  private isClosed = false;

  constructor(private readonly options: OutboundOptions = {}) {
    this.guard = new DestinationGuard(options.pushAllow ?? []);
    this.relay = options.smtpUrl === undefined ? undefined : new URL(options.smtpUrl);
  }

  realTimeMs(): number {
    return Date.now();
  }

  refusalOfUrl(url: string): string | undefined {
    return this.guard.refusalOfUrl(url);
  }

  refusalOfMail(): string | undefined {
    return this.relay === undefined ? NO_RELAY : undefined;
  }

  post(post: HttpPost, signal: AbortSignal): Promise<PushResult> {
    if (this.isClosed) {
      return Promise.resolve(CANCELLED);
    }

    this.httpSender ??= new HttpSender(this.guard, this.options);

    return this.httpSender.post(post, signal);
  }

  mail(mail: Mail, signal: AbortSignal): Promise<PushResult> {
    return this.mailSender?.send(mail, signal) ?? this.mailFirst(mail, signal).catch(failureOf);
  }

  /** Cancels what is under way, and closes every connection. */
  close(): void {
    this.isClosed = true;
    this.httpSender?.close();
    this.mailSender?.close();
  }

  private async mailFirst(mail: Mail, signal: AbortSignal): Promise<PushResult> {
    if (this.relay === undefined) {
      return { error: NO_RELAY };
    }

    const { MailSender } = await import('./mail-sender.js');

    if (this.isClosed) {
      return CANCELLED;
    }

    this.mailSender ??= new MailSender(this.relay, this.options.mailFrom ?? `towpath@${hostname()}`);

    return this.mailSender.send(mail, signal);
  }
}

function failureOf(error: unknown): PushResult {
  return { error: describeFailure(error) };
}
