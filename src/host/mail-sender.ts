// Composes mail and sends it through the operator's relay, on a bounded number of kept connections.

import { isUtf8 } from 'node:buffer';
import MailComposer from 'nodemailer/lib/mail-composer';
import { asBuffer } from '../base/bytes.js';
import { systemClock } from '../base/system.js';
import { abortable, Condition, linkSignals, sharedAbortController } from '../base/wait.js';
import type { Timer } from '../env/clock.js';
import type { Mail, PushResult } from '../env/outbound.js';
import { CANCELLED, describeFailure, noAnswerWithin } from './push-failure.js';
import { SmtpSession } from './smtp-session.js';
import { credentialsOf } from './url-credentials.js';

/** Relays commonly take no more than 20 to 50 from one client. */
const MAX_SESSIONS = 16;

function compose(from: string, { to, subject, headers, body }: Mail): MailComposer {
  const { 'content-type': contentType, ...others } = headers;

  // In base64 the bytes arrive as they are, line ends included.
  const part = { content: asBuffer(body), contentTransferEncoding: 'base64' };
  const attachment = { ...part, filename: 'message.bin', contentType: 'application/octet-stream' };

  return new MailComposer({
    from,
    to,
    subject,
    headers: {
      ...others,

      // The mail's own type is ours to choose: a publisher's would let it send HTML or parts of its making.
      ...(contentType !== undefined && { 'towpath-content-type': contentType }),

      // Keeps holiday replies away.
      'auto-submitted': 'auto-generated',
    },
    ...(isUtf8(body) ? { text: body.length > 0 ? part : '' } : { attachments: [attachment] }),
    disableFileAccess: true,
    disableUrlAccess: true,
  });
}

export class MailSender {
  private readonly closing = sharedAbortController();
  private readonly freed = new Condition();
  private readonly idle: SmtpSession[] = [];
  private busy = 0;

  constructor(
    private readonly relay: URL,
    private readonly from: string,
  ) {}

  async send(mail: Mail, signal: AbortSignal): Promise<PushResult> {
    const { scope, release } = linkSignals([signal, this.closing.signal]);
    let timer: Timer | undefined;

    // The wait for a session is the doing of other mails, and no attempt at this one.
    const startTimer = (): void => void (timer = systemClock.after(mail.timeoutMs, () => scope.abort()));

    try {
      return { status: Number.parseInt(await this.deliver(mail, startTimer, scope.signal), 10) };
    } catch (error) {
      if (signal.aborted || this.closing.signal.aborted) {
        return CANCELLED;
      }

      return scope.signal.aborted ? noAnswerWithin(mail.timeoutMs) : this.failureOf(error);
    } finally {
      timer?.cancel();
      release();
    }
  }

  close(): void {
    this.closing.abort();
    this.idle.splice(0).forEach((session) => session.close());
  }

  private async deliver(mail: Mail, onSession: () => void, signal: AbortSignal): Promise<string> {
    const message = compose(this.from, mail).compile();
    const bytes = await abortable(message.build(), signal);
    const session = await this.take(signal);

    onSession();

    try {
      const reply = await abortable(session.send(message.getEnvelope(), bytes), signal);

      this.idle.push(session);

      return reply;
    } catch (error) {
      session.close();
      throw error;
    } finally {
      this.busy -= 1;
      this.freed.notify();
    }
  }

  private async take(signal: AbortSignal): Promise<SmtpSession> {
    while (this.busy === MAX_SESSIONS) {
      await this.freed.until(() => this.busy < MAX_SESSIONS, signal);
    }

    signal.throwIfAborted();

    let session = this.idle.pop();

    while (session?.isClosed) {
      session = this.idle.pop();
    }

    session ??= new SmtpSession(this.relay);
    this.busy += 1;

    return session;
  }

  private failureOf(error: unknown): PushResult {
    const { responseCode: status, code } = error as { responseCode?: number; code?: string };

    // A relay's answer to a login may repeat what it was given.
    const isLogin = code === 'EAUTH' && credentialsOf(this.relay) !== undefined;
    const text = isLogin
      ? 'The mail relay refused the login. Check the user and password in --smtp-url.'
      : `The mail relay did not take it: ${describeFailure(error)}`;

    return status === undefined ? { error: text } : { error: text, status };
  }
}
