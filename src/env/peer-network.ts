// Ordered byte streams between nodes.

export interface SocketEvents {
  data(chunk: Buffer): void;

  /** All that was written has been handed to the network. */
  drained(): void;

  /** Called once, whichever side closed and also if the connection was never made. */
  closed(reason: string): void;
}

export interface Socket {
  /** Bytes that were written but not yet handed to the network. */
  readonly backlogBytes: number;

  /**
   * Why no link may use this connection, if the cause needs an operator: TLS on one side only, or a certificate
   * that is not trusted. Known when a socket is accepted, and when a dialled one has closed.
   */
  readonly refusal?: string | undefined;

  readonly isTls?: boolean;

  /** Bytes that only the two ends of this TLS session have, once data has come. Nothing without TLS. */
  sessionBinding?(): Uint8Array | undefined;

  /** Starts delivering events. Called once. */
  start(events: SocketEvents): void;

  /** The chunks must not change afterwards. */
  write(chunks: readonly Uint8Array[]): void;

  /** While paused, no data is delivered and the sender's backlog grows. */
  setPaused(paused: boolean): void;

  close(): void;
}

export interface PeerNetwork {
  /** Hands each incoming connection to the callback. */
  accept(callback: (socket: Socket) => void): void;

  /** Starts connecting to `host:port`. Writes queue until the connection is made. It has TLS if the node has, unless `isPlain`. */
  connect(address: string, options?: { readonly isPlain: boolean }): Socket;
}
