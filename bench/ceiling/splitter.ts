// Cuts what a socket brings into messages whose first four bytes tell their length. A message is copied only if it
// spans reads, and then once.

const LENGTH_BYTES = 4;

/** Returns a listener for the socket's data. `lengthAt` gives the length of the whole message that starts there. */
export function splitter(
  lengthAt: (bytes: Buffer, start: number) => number,
  onMessage: (message: Buffer) => void,
): (bytes: Buffer) => void {
  // The start of one message or, while that is too short to tell, of its length.
  let partial: Buffer | undefined;
  let filled = 0;

  return (bytes) => {
    let position = 0;

    while (position < bytes.length) {
      if (partial === undefined) {
        const length = bytes.length - position < LENGTH_BYTES ? LENGTH_BYTES : lengthAt(bytes, position);

        if (position + length <= bytes.length) {
          onMessage(bytes.subarray(position, position + length));
          position += length;
          continue;
        }

        partial = Buffer.allocUnsafe(length);
        filled = 0;
      }

      const copied = bytes.copy(partial, filled, position);

      position += copied;
      filled += copied;

      if (filled < partial.length) {
        return;
      }

      if (filled === lengthAt(partial, 0)) {
        onMessage(partial);
        partial = undefined;
      } else {
        partial = Buffer.concat([partial], lengthAt(partial, 0));
      }
    }
  };
}
