// The id of a server-sent event: where its stream stands in every partition, so that any node can go on from there.
//
//   1x3kq9a.9.2s-1.0~.7
//   │       │ └ for each partition in turn, the next offset, and after it
//   │       │     -TERM   the term of the record before it, by which a node finds that the record has been lost
//   │       │     ~       if nothing has been sent yet, and what has expired may be passed over
//   │       └ the topic's id, which a new topic of the same name does not have
//   └ a checksum of the topic's name and the `partition` parameter
//
// Numbers are in base 36. The positions of a topic's 1,024 partitions then fit in a request's headers.

import { crc32 } from 'node:zlib';
import type { MessageInitShape } from '@bufbuild/protobuf';
import { quote, TowpathError } from '../../base/error.js';
import type { OpenedPartition, PartitionCursorSchema } from '../../gen/towpath/v1/broker_pb.js';

const RADIX = 36;
const EVENT_ID = /^[\da-z]{1,7}\.[1-9a-z][\da-z]{0,5}(\.[\da-z]{1,10}(~|-[\da-z]{1,10})?){1,1024}$/;

export class EventId {
  private readonly checksum: string;
  private readonly firstPartition: number;
  private topicId = 0;
  private positions: string[] = [];

  /** Whether the partitions that open next may pass over expired messages, as the SDK's reads do. */
  private skipsExpired: boolean;

  constructor(topic: string, partition: number | undefined, skipsExpired: boolean) {
    this.checksum = crc32(`${topic}/${partition ?? ''}`).toString(RADIX);
    this.firstPartition = partition ?? 0;
    this.skipsExpired = skipsExpired;
  }

  /** Takes the place of an id that a client has sent back, and returns the cursors that go on from it. */
  resume(text: string): MessageInitShape<typeof PartitionCursorSchema>[] {
    const [checksum, topicId = '', ...positions] = text.split('.');

    if (!EVENT_ID.test(text)) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        `${quote(text)} is not an event id. To resume, send the whole of a stream's last "id:" line, and not a message's id.`,
      );
    }

    if (checksum !== this.checksum) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        'The event id is from a stream of another topic or partition. Resume with the URL that gave it.',
      );
    }

    this.topicId = parseInt(topicId, RADIX);
    this.positions = positions;
    this.skipsExpired = true;

    return positions.map((position, place) => {
      const [offset = 0n, previousTerm] = position.split('-').map((each) => BigInt(parseInt(each, RADIX)));
      const at = { case: position.endsWith('~') ? 'offsetOrStart' : 'offset', value: offset } as const;

      return { topicId: this.topicId, partition: this.firstPartition + place, from: { at, previousTerm } };
    });
  }

  /** A partition that was resumed keeps its position. One that is added later is read from its start. */
  noteOpened(opened: readonly OpenedPartition[]): void {
    for (const { topicId, partition, startOffset } of opened) {
      this.topicId = topicId;
      this.positions[partition - this.firstPartition] ??=
        startOffset.toString(RADIX) + (this.skipsExpired ? '~' : '');
    }

    this.skipsExpired = true;
  }

  /** Returns a function that moves one partition on and spells the id, for use until another partition moves. */
  mover(partition: number, term: bigint): (nextOffset: number | bigint) => string {
    const { positions } = this;
    const place = partition - this.firstPartition;
    const before = [this.checksum, this.topicId.toString(RADIX), ...positions.slice(0, place), ''].join('.');
    const after = ['', ...positions.slice(place + 1)].join('.');
    const suffix = term === 0n ? '' : `-${term.toString(RADIX)}`;

    return (nextOffset) => before + (positions[place] = nextOffset.toString(RADIX) + suffix) + after;
  }

  toString(): string {
    return [this.checksum, this.topicId.toString(RADIX), ...this.positions].join('.');
  }
}
