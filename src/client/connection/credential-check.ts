// Nodes are dialled all at once, and each try of a bad password counts towards a lock-out. So of the dials that
// are under way, the first to connect tries the credentials, and the others wait to hear how that went.

import { TowpathError } from '../../base/error.js';
import { isBadCredentials } from './security.js';

export class CredentialCheck {
  /** Resolves with whether the credentials were accepted. */
  private running: Promise<boolean> | undefined;
  private latestRefusal: TowpathError | undefined;

  /** Makes the handshake once connected, unless another node has refused the credentials since this call. */
  async handshakeWhenSafe<T>(connected: Promise<void> | undefined, handshake: () => Promise<T>): Promise<T> {
    const earlierRefusal = this.latestRefusal;

    await connected;

    while (this.running !== undefined) {
      if (await this.running) {
        return handshake();
      }
    }

    if (this.latestRefusal !== earlierRefusal) {
      throw this.latestRefusal;
    }

    const answer = handshake();

    this.running = this.isAccepted(answer);

    return answer;
  }

  private async isAccepted(answer: Promise<unknown>): Promise<boolean> {
    try {
      await answer;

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
