// Cuts the bytes of one gRPC call into requests, and hands each to a consumer in a turn that has time for it.
//
//   message = u8 1 if it is compressed, u32 length (big-endian), bytes
//
// A small message that has arrived whole is handed over from the stream's own event. Any other waits for room and for its bytes.

import { Code } from '@connectrpc/connect';
import { Deferred } from '../../base/deferred.js';
import { quote, TowpathError } from '../../base/error.js';
import type { Turns } from '../../base/turns.js';
import { formatSize } from '../../base/units.js';
import { MAX_PLAIN_REQUEST_BYTES, plainRequestTooLarge } from '../../protocol/request-bounds.js';
import { MAX_GRPC_MESSAGE_BYTES } from '../../record/format.js';
import { type Compression, isCompression } from '../traffic/inflate.js';
import type { RequestLimit, RequestReader } from '../traffic/request-reader.js';

export const PREFIX_BYTES = 5;

const PLAIN_LIMIT: RequestLimit = { maxBytes: MAX_PLAIN_REQUEST_BYTES, tooLarge: plainRequestTooLarge };

/** The code and the words "larger than max" are gRPC's own, which clients look for. */
const BULKY_LIMIT: RequestLimit = {
  maxBytes: MAX_GRPC_MESSAGE_BYTES,
  tooLarge: () =>
    new TowpathError(
      'INVALID_ARGUMENT',
      `The request is larger than max (${formatSize(MAX_GRPC_MESSAGE_BYTES)}). Send less.`,
      { code: Code.ResourceExhausted },
    ),
};

export interface RequestConsumer {
  /** If it returns a promise, the request keeps its room and no more is read until that settles. */
  accept(bytes: Buffer): Promise<void> | undefined;

  /** The client has sent its last request. */
  end(): void;

  /** No more can be read, or `accept` has failed. It comes in place of `end`. */
  fail(error: unknown): void;
}

function unimplemented(message: string): TowpathError {
  return new TowpathError('INVALID_ARGUMENT', message, { code: Code.Unimplemented });
}

function notOneRequest(): TowpathError {
  return unimplemented('This method takes exactly one request. Send one, and then end the stream.');
}

export class MessageReader {
  private consumer: RequestConsumer | undefined;

  /** For a call that has one request, which is kept here until the stream ends. */
  private only: { bytes: Buffer | undefined } | undefined;

  constructor(
    private readonly turns: Turns,
    private readonly reader: RequestReader,

    /** Whether the method's requests carry records. */
    private readonly isBulky: boolean,
    private readonly encoding: string,
  ) {}

  readAll(consumer: RequestConsumer): void {
    this.consumer = consumer;
    this.readOn();
  }

  /** For a call that has one request. It keeps its room until the call releases it. */
  readOnly(serve: (bytes: Buffer) => void, fail: RequestConsumer['fail']): void {
    const only: typeof this.only = (this.only = { bytes: undefined });

    this.readAll({
      accept: (bytes) => void (only.bytes = bytes),
      end: () => {
        const { bytes } = only;

        only.bytes = undefined;

        if (bytes === undefined) {
          fail(notOneRequest());
        } else {
          void this.turns.run(() => serve(bytes));
        }
      },
      fail,
    });
  }

  /** For a handler that asks for each request. */
  iterate<T>(decode: (bytes: Buffer) => T): AsyncIterator<T, undefined> {
    let next = new Deferred<IteratorResult<T, undefined>>();
    let asked: Deferred | undefined;

    const consumer: RequestConsumer = {
      accept: (bytes) => {
        next.resolve({ done: false, value: decode(bytes) });

        // Only records wait in the broker for their turn. Any other request may be kept waiting by its own client.
        if (!this.isBulky) {
          this.reader.release();
        }

        return (asked = new Deferred()).promise;
      },
      end: () => next.resolve({ done: true, value: undefined }),
      fail: (error) => next.reject(error),
    };

    return {
      next: () => {
        if (asked === undefined) {
          this.readAll(consumer);
        } else {
          next = new Deferred();
          asked.resolve();
        }

        return next.promise;
      },
    };
  }

  private readonly readOn = (): void => {
    const { reader } = this;

    try {
      for (;;) {
        if (this.only === undefined) {
          reader.release();
        }

        if (!reader.hasBytes()) {
          return reader.hasEnded ? this.consumer?.end() : reader.onChange(this.readOn);
        }

        const held = this.readMessage();

        if (held !== undefined) {
          return void held.then(this.readOn, this.fail);
        }
      }
    } catch (error) {
      this.fail(error);
    }
  };

  private readonly fail = (error: unknown): void => this.consumer?.fail(error);

  private readMessage(): Promise<void> | undefined {
    if (this.only?.bytes !== undefined) {
      throw notOneRequest();
    }

    const prefix = this.reader.readNow(PREFIX_BYTES);
    const bytes = prefix?.[0] === 0 ? this.reader.readNow(prefix.readUInt32BE(1)) : undefined;

    return bytes === undefined ? this.awaitMessage(prefix) : this.deliver(bytes);
  }

  private async awaitMessage(knownPrefix: Buffer | undefined): Promise<void> {
    const prefix = knownPrefix ?? (await this.reader.read(PREFIX_BYTES, PLAIN_LIMIT));
    const length = prefix.readUInt32BE(1);
    const limit = this.isBulky || length > BULKY_LIMIT.maxBytes ? BULKY_LIMIT : PLAIN_LIMIT;

    return this.deliver(
      await this.reader.read(length, limit, prefix[0] === 1 ? this.compression() : undefined),
    );
  }

  private deliver(bytes: Buffer): Promise<void> | undefined {
    return this.only === undefined && this.turns.isOver
      ? this.turns.next().then(() => this.consumer?.accept(bytes))
      : this.consumer?.accept(bytes);
  }

  private compression(): Compression | undefined {
    const name = this.encoding;

    if (name !== 'identity' && !isCompression(name)) {
      throw unimplemented(`The encoding ${quote(name)} is not supported. Use gzip, deflate or none.`);
    }

    return name === 'identity' ? undefined : name;
  }
}
