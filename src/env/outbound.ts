// How the broker reaches the endpoints and mailboxes that it pushes to.

export interface HttpPost {
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly body: Uint8Array;

  /** For the whole exchange, from looking the name up to the response's status. */
  readonly timeoutMs: number;
}

export interface Mail {
  readonly to: string;
  readonly subject: string;
  readonly headers: Readonly<Record<string, string>>;

  /** Sent as the text if it is UTF-8, and else as an attachment. */
  readonly body: Uint8Array;

  /** From when it has a connection to the relay to itself. */
  readonly timeoutMs: number;
}

export interface PushResult {
  /** Why it failed, for people. Absent if it was delivered. */
  readonly error?: string | undefined;

  /** The HTTP status or the SMTP reply code, if one came. */
  readonly status?: number;

  /** How long the receiver asked to be left alone. */
  readonly retryAfterMs?: number;
}

export interface Outbound {
  /** The time that a receiver compares with its own. A test may have moved the node's wall clock. */
  realTimeMs(): number;

  /** Why nothing can be sent there, as far as that shows without looking a name up. */
  refusalOfUrl(url: string): string | undefined;
  refusalOfMail(): string | undefined;

  /** Neither rejects. Both end at once when the signal is aborted. */
  post(post: HttpPost, signal: AbortSignal): Promise<PushResult>;
  mail(mail: Mail, signal: AbortSignal): Promise<PushResult>;
}
