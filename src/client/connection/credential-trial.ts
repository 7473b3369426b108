// Nodes are dialled all at once, and each try of a bad password counts towards a lock-out. So of the dials that
// are under way, the first to connect tries the credentials, and the others wait to hear how that went.

import { TowpathError } from '../../base/error.js';
import { isBadCredentials } from './security.js';

export class CredentialTrial {
  /** Resolves with whether the credentials were accepted. */
  private running: Promise<boolean> | undefined;
  private latestRefusal: TowpathError | undefined;

  /** Greets once connected, unless another node has refused the credentials since this call. */
  async greetWhenSafe<T>(connected: Promise<void> | undefined, greet: () => Promise<T>): Promise<T> {
    const earlierRefusal = this.latestRefusal;

    await connected;

    while (this.running !== undefined) {
      if (await this.running) {
        return greet();
      }
    }

    if (this.latestRefusal !== earlierRefusal) {
      throw this.latestRefusal;
    }

    const greeting = greet();

    this.running = this.verdictOf(greeting);

    return greeting;
  }

  private async verdictOf(greeting: Promise<unknown>): Promise<boolean> {
    try {
      await greeting;

      return true;
    } catch (error) {
      const failure = TowpathError.from(error);

      if (isBadCredentials(failure)) {
        this.latestRefusal = failure;
      }

      return false;
    } finally {
      this.running = undefined;
    }
  }
}
