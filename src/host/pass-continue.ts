// undici hangs up on a `100 Continue` that it did not ask for, though HTTP wants it passed over like any other interim
// answer. Node's own client does that, but halves the rate of pushes. So undici is shown a 102 in its place.
//
// The change keeps every length, and bodies are thrown away, so it does no harm where the same bytes occur in one.

import type { Socket } from 'node:net';

const CONTINUE = /HTTP\/1\.[01] 100/g;
const LONGEST_PART = 'HTTP/1.1 10'.length;

export function passOverContinue(socket: Socket): void {
  const push = socket.push.bind(socket);

  // A status line may be split between two chunks.
  let tail = '';

  socket.push = (chunk: Buffer | null): boolean => {
    if (chunk !== null) {
      const text = tail + chunk.toString('latin1');

      for (const { index } of text.matchAll(CONTINUE)) {
        chunk.write('2', index + LONGEST_PART - tail.length);
      }

      tail = text.slice(-LONGEST_PART);
    }

    return push(chunk);
  };
}
