// Carries a record's key, tags and content type, which may be any bytes and of any length, in HTTP and mail headers.

/** A line of mail holds 998 characters, and these values have no space at which to fold. */
export const MAX_HEADER_CHARACTERS = 900;

/** What `encodeURIComponent` would escape. */
const NEEDS_ESCAPE = /[^\w.!~*'()-]/g;

/** A type and a subtype. What follows them is for the receiver to make sense of. */
const MEDIA_TYPE = /^[\w!#$%&'*^`|~.+-]{1,127}\/[\w!#$%&'*^`|~.+-]{1,127}([;, \t]|$)/;

/** No header may hold these characters. */
const CONTROL = /[^\t -~\x80-\xFF]/g;

export interface HeaderText {
  readonly text: string;
  readonly isWhole: boolean;
}

function escape(byte: string): string {
  return `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`;
}

function percentEncode(bytes: Buffer, length: number): string {
  return bytes.toString('latin1', 0, length).replace(NEEDS_ESCAPE, escape);
}

/** A long key is cut between characters, so that what is left of a text can still be decoded. */
export function keyText(key: Buffer): HeaderText {
  const text = percentEncode(key, MAX_HEADER_CHARACTERS + 1);

  if (text.length <= MAX_HEADER_CHARACTERS) {
    return { text, isWhole: true };
  }

  const cut = text
    .slice(0, MAX_HEADER_CHARACTERS)
    .replace(/%.?$/, '')
    .replace(/%[C-F].(%[89AB].){0,3}$/, '');

  return { text: cut, isWhole: false };
}

/** A tag that does not fit is left out, as a part of one could pass for another. */
export function tagsText(tags: readonly string[]): HeaderText {
  const kept: string[] = [];
  let room = MAX_HEADER_CHARACTERS;

  // A record may have millions of tags, and no more than these could fit.
  for (const tag of tags.slice(0, MAX_HEADER_CHARACTERS)) {
    const text = tag.length > room ? tag : percentEncode(Buffer.from(tag), room + 1);

    if (text.length <= room) {
      kept.push(text);
      room -= text.length + 1;
    }
  }

  return { text: kept.join(','), isWhole: kept.length === tags.length };
}

/** A content type as it was written, if it begins with a media type. A long one loses its last parameters. */
export function mediaTypeText(written: Buffer): string | undefined {
  const whole = written.toString('latin1', 0, 2 * MAX_HEADER_CHARACTERS).trim();

  if (!MEDIA_TYPE.test(whole)) {
    return undefined;
  }

  const text = whole.replace(CONTROL, ' ');

  return text.length <= MAX_HEADER_CHARACTERS
    ? text
    : text.slice(0, MAX_HEADER_CHARACTERS).replace(/;[^;]*$/, '');
}
