// Recognises, by its first bytes, text that would be cut into the wrong lines.

/** A character of ASCII as UTF-16 has it, but for the zero byte. These patterns are matched against hexadecimal. */
const ASCII = '(?:0[9ad]|[2-7].)';

/** Binary data may begin with the bytes of a mark too, so some ASCII must follow. Without a mark it takes more. */
const ENCODINGS = {
  'UTF-16': new RegExp(`^(?:fffe(?:....)*?${ASCII}00|feff(?:....)*?00${ASCII})`),
  'UTF-16LE': new RegExp(`^(?:(?:${ASCII}00){4}|(?:....)*?0d000a)`),
  'UTF-16BE': new RegExp(`^(?:(?:00${ASCII}){4}|(?:....)*?000d000a)`),
};

/** Any byte but a control character other than a tab. */
const PRINTED = '(?:09|[2-9a-f].)';
const LONE_CARRIAGE_RETURN = new RegExp(`^${PRINTED}*(?:0d)+${PRINTED}`);

export const SNIFFED_BYTES = 4096;

/** The cause and the fix, if there is a fault. */
export function faultOfStart(start: Buffer): string | undefined {
  const hex = start.toString('hex');
  const [encoding] = Object.entries(ENCODINGS).find(([, pattern]) => pattern.test(hex)) ?? [];

  if (encoding !== undefined) {
    return `The input is ${encoding}. Convert it first, as with "iconv -f ${encoding} -t UTF-8".`;
  }

  return LONE_CARRIAGE_RETURN.test(hex)
    ? `The input's lines end with CR alone. Convert it first, as with "tr '\\r' '\\n'", or use --input raw.`
    : undefined;
}
