// The thread on which large batches are masked. It starts when it is first needed, and ends when it has been idle.

import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { fromBinary } from '@bufbuild/protobuf';
import { errorFromWire } from '../base/error-codec.js';
import { messageOf, TowpathError } from '../base/error.js';
import { Limiter } from '../base/scheduling.js';
import { SECOND_MS } from '../base/units.js';
import type { MaskedBatch, MaskWorker } from '../env/mask-worker.js';
import { ErrorSchema } from '../gen/towpath/v1/error_pb.js';

/** This path holds from the command's bundle too, which lies beside `server/`. */
const MAIN = new URL('../server/mask-thread-main.js', import.meta.url);

const MAX_HEAP_MIB = 512;
const IDLE_MS = 30 * SECOND_MS;

export interface MaskRequest {
  readonly names: readonly string[];
  readonly bytes: Uint8Array;
}

export type MaskReply = { readonly masked: MaskedBatch } | { readonly error: Uint8Array };

export class MaskThread implements MaskWorker {
  /** The thread is handed one batch at a time, so only one is ever copied. */
  private readonly turns = new Limiter(1);
  private worker: Worker | undefined;
  private idleTimer: NodeJS.Timeout | undefined;

  constructor(private readonly main = MAIN) {}

  mask(names: readonly string[], batch: Uint8Array): Promise<MaskedBatch> {
    return this.turns.run(async () => {
      const reply = await this.ask(names, new Uint8Array(batch));

      if ('error' in reply) {
        throw errorFromWire(fromBinary(ErrorSchema, reply.error));
      }

      return reply.masked;
    });
  }

  private async ask(names: readonly string[], bytes: Uint8Array<ArrayBuffer>): Promise<MaskReply> {
    clearTimeout(this.idleTimer);

    try {
      const worker = (this.worker ??= new Worker(this.main, {
        execArgv: [],
        resourceLimits: { maxOldGenerationSizeMb: MAX_HEAP_MIB },
      }));

      worker.ref();
      worker.postMessage({ names, bytes } satisfies MaskRequest, [bytes.buffer]);

      return ((await once(worker, 'message')) as [MaskReply])[0];
    } catch (cause) {
      this.stop();

      throw failureOf(cause);
    } finally {
      this.worker?.unref();
      this.idleTimer = setTimeout(() => this.stop(), IDLE_MS).unref();
    }
  }

  private stop(): void {
    void this.worker?.terminate();
    this.worker = undefined;
  }
}

/** A batch that fills the heap would end the next thread too. Any other failure is the node's, and may pass. */
function failureOf(cause: unknown): TowpathError {
  return (cause as NodeJS.ErrnoException | undefined)?.code === 'ERR_WORKER_OUT_OF_MEMORY'
    ? new TowpathError(
        'UNINSPECTABLE_VALUE',
        `The batch could not be masked: ${messageOf(cause)}. Send fewer or smaller records at a time.`,
        { cause },
      )
    : new TowpathError('BUSY', `The node could not run its masking thread: ${messageOf(cause)}. Try again.`, {
        cause,
      });
}
