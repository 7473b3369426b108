// An endpoint or a mailbox of a simulated cluster, which the test plays.

export const URL = 'https://partner.test/hook';

/** Returns what the receiver is sent, as it comes. */
export function receive(s, answer = (_call): unknown => undefined, address = URL) {
  const calls = [];

  s.cluster.outbound.receivers.set(address, ({ headers, body, subject }) => {
    const call = {
      value: Buffer.from(body).toString(),
      attempt: Number(headers['towpath-attempt']),
      atMs: s.cluster.clock.monotonicMs(),
      headers,
      subject,
    };

    calls.push(call);

    return answer(call);
  });

  return calls;
}

export const triesOf = (calls) => calls.map(({ value, attempt }) => `${value}/${attempt}`);
