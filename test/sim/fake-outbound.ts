// The world outside a simulated cluster: endpoints and mailboxes, each played by a function of the test's.

import { abortable, withTimeout } from '../../src/base/wait.js';
import type { Outbound, PushResult } from '../../src/env/outbound.js';
import type { ProcessClock } from './fake-clock.js';

export class FakeOutbound {
  /** By URL or mail address. A receiver may answer late or never. With no result, it accepts. */
  readonly receivers = new Map<string, (request) => PushResult | void | Promise<PushResult | void>>();

  /** A process that is paused or dead hears no answer. */
  forProcess(clock: ProcessClock): Outbound {
    const exchange = (address: string, request, signal: AbortSignal): Promise<PushResult> =>
      withTimeout(clock, request.timeoutMs, [signal], async (limit) => {
        const receive = this.receivers.get(address) ?? (() => ({ error: 'The connection was refused.' }));
        const answer = new Promise((resolve) => {
          void Promise.resolve(receive(request)).then((result) => clock.after(0.5, () => resolve(result)));
        });

        return (await abortable(answer, limit)) ?? { status: 200 };
      }).catch(() => ({ error: 'No answer came in time.' }));

    return {
      realTimeMs: () => clock.wallMs(),
      refusalOfUrl: () => undefined,
      refusalOfMail: () => undefined,
      post: (post, signal) => exchange(post.url, post, signal),
      mail: (mail, signal) => exchange(mail.to, mail, signal),
    };
  }
}
