// Where the ports get their certificate, which may be replaced while they listen.

/** All in PEM. */
export interface TlsMaterial {
  readonly cert: string;
  readonly key: string;

  /** The authorities of other nodes' certificates. Without it, those are not checked. */
  readonly ca?: string | undefined;
}

export interface TlsSource {
  readonly current: TlsMaterial;

  /** Called after `current` has changed. */
  onChange(listener: () => void): void;
}
