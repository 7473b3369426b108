// Keeps a node's certificate current. The files are read again and again rather than watched, because a watch does
// not follow a swapped symlink, which is how Kubernetes and certbot renew.

import type { X509Certificate } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../base/error.js';
import { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import type { Clock, Timer } from '../env/clock.js';
import type { Logger } from '../env/logger.js';
import type { TlsMaterial, TlsSource } from '../env/tls-source.js';
import { type CertificatePaths, checkMaterial, readMaterial } from './certificate-files.js';

const POLL_MS = SECOND_MS;

export class Certificates implements TlsSource {
  private readonly listeners: (() => void)[] = [];
  private readonly turns = new Limiter(1);
  private timer: Timer | undefined;

  /** Why the files were last refused, so that each poll does not log it again. */
  private complaint: string | undefined;

  private constructor(
    private readonly paths: CertificatePaths,
    private readonly logger: Logger,
    private material: TlsMaterial,
  ) {}

  static async load(paths: CertificatePaths, logger: Logger): Promise<Certificates> {
    const material = await readMaterial(paths);
    const certificates = new Certificates(paths, logger, material);

    certificates.announce(checkMaterial(paths, material));

    return certificates;
  }

  get current(): TlsMaterial {
    return this.material;
  }

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  /** Each poll waits for the one before, so that a hung disk holds one thread and no more. */
  poll(clock: Clock): void {
    this.timer = clock.after(POLL_MS, () => void this.reload().then(() => this.timer && this.poll(clock)));
  }

  /** Never rejects: files that cannot be used leave the certificate as it was. */
  reload(): Promise<void> {
    return this.turns.run(async () => {
      try {
        this.adopt(await readMaterial(this.paths));
        this.complaint = undefined;
      } catch (error) {
        this.complain(messageOf(error));
      }
    });
  }

  close(): void {
    this.timer?.cancel();
    this.timer = undefined;
  }

  private adopt(material: TlsMaterial): void {
    if (!isDeepStrictEqual(material, this.material)) {
      const certificate = checkMaterial(this.paths, material);

      this.material = material;
      this.listeners.forEach((listener) => listener());
      this.announce(certificate);
    }
  }

  private complain(reason: string): void {
    if (reason !== this.complaint) {
      this.complaint = reason;
      this.logger.warn({ reason }, 'The TLS files cannot be used, so the old certificate stays');
    }
  }

  /** One that is out of date is served all the same: it may be this machine's clock that is wrong. */
  private announce({ subject, serialNumber, validFrom, validTo }: X509Certificate): void {
    const fields = { subject, serialNumber, validFrom, validTo };

    if (Date.now() < Date.parse(validFrom) || Date.now() > Date.parse(validTo)) {
      this.logger.warn(fields, 'Loaded a TLS certificate that has expired or is not yet valid');
    } else {
      this.logger.info(fields, 'Loaded the TLS certificate');
    }
  }
}
