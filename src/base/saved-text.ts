// Text as editors and shells save it.

/** UTF-8, or UTF-16 with a byte order mark, with any line ends. Returns nothing for other bytes. */
export function decodeText(bytes: Buffer): string | undefined {
  const mark = bytes.toString('hex', 0, 2);
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? 'utf-8';

  try {
    // The decoder drops a byte order mark.
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);

    return text.includes('\0') ? undefined : text.replaceAll(/\r\n?/g, '\n');
  } catch {
    return undefined;
  }
}
