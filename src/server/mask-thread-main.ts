// What the masking thread runs: it answers each batch with the masked one, or with the reason for refusing it.

import { parentPort } from 'node:worker_threads';
import { toBinary } from '@bufbuild/protobuf';
import { MaskerCache } from '../broker/replicas/maskers.js';
import { errorToWire } from '../base/error-codec.js';
import { TowpathError } from '../base/error.js';
import { ErrorSchema } from '../gen/towpath/v1/error_pb.js';
import type { MaskReply, MaskRequest } from './mask-thread.js';

const maskers = new MaskerCache();

parentPort?.on('message', ({ names, bytes: sent }: MaskRequest) => {
  try {
    const masked = maskers.of(names).mask({ bytes: sent });
    const bytes = new Uint8Array(masked.bytes);

    parentPort?.postMessage({ masked: { ...masked, bytes } } satisfies MaskReply, [bytes.buffer]);
  } catch (cause) {
    const error = toBinary(ErrorSchema, errorToWire(TowpathError.from(cause)));

    parentPort?.postMessage({ error } satisfies MaskReply);
  }
});
