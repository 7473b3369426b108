// The ids of one batch's messages: its prefix, and then the offset.

/** `000` to `999`. */
const ENDINGS = Array.from({ length: 1000 }, (_, number) => String(number).padStart(3, '0'));

/**
 * Every message has its id as a plain field, and writing out a number for each would be the dearest part of making
 * one. Neighbours differ only in their last three digits, so each id joins two strings that exist already.
 * @internal
 */
export class MessageIds {
  private headOffset = -Infinity;
  private head = '';

  constructor(private readonly prefix: string) {}

  at(offset: number): string {
    if (offset < ENDINGS.length) {
      return this.prefix + offset;
    }

    if (offset < this.headOffset || offset >= this.headOffset + ENDINGS.length) {
      this.headOffset = offset - (offset % ENDINGS.length);
      this.head = this.prefix + this.headOffset / ENDINGS.length;
    }

    return this.head + (ENDINGS[offset - this.headOffset] as string);
  }
}
