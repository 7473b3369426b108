// A client's call as the broker sees it, whatever the protocol.

import type { TowpathError } from '../base/error.js';
import { sharedAbortController } from '../base/wait.js';
import type { Call } from '../broker/rpc/call.js';

export class ClientCall implements Call {
  token: string | undefined;
  clientAddress: string | undefined;
  connection: Call['connection'];
  isPublic = false;
  mayBeTurnedAway = false;
  timeoutMs: number | undefined;
  endReason: TowpathError | undefined;
  private controller: AbortController | undefined;

  constructor(
    readonly releaseRequest: () => void,
    readonly backlog?: Call['backlog'],
  ) {}

  /** Made on first use. To make a signal and abort it costs as much as the rest of a small write. */
  get signal(): AbortSignal {
    if (this.controller === undefined) {
      this.controller = sharedAbortController();

      if (this.endReason !== undefined) {
        this.controller.abort(this.endReason);
      }
    }

    return this.controller.signal;
  }

  /** Only the first reason counts. */
  end(reason: TowpathError): void {
    if (this.endReason === undefined) {
      this.endReason = reason;
      this.controller?.abort(reason);
    }
  }
}
