// The Publish call: a result for each record.

import { errorToWire } from '../../base/error-codec.js';
import type { RawPublishRequest } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { PublishResponse, PublishResult } from '../../gen/towpath/v1/broker_pb.js';
import { outcomeAt } from '../../record/diverted.js';
import type { Publisher, ShareOutcome } from '../write/publisher.js';
import { durabilityToWire } from '../write/wire.js';
import { checkAcks } from '../write/write-path.js';
import type { Context } from './handler.js';

export async function publish(
  publisher: Publisher,
  request: RawPublishRequest,
  context: Context,
): Promise<PublishResponse> {
  const { topic, partition, records, requestId } = request;
  const publication = { topic, partition, records, requestId, acks: checkAcks(request.acks) };
  const results: PublishResult[] = [];

  for (const share of await publisher.publish(publication, context.caller, context)) {
    share.places.forEach((place, position) => {
      results[place] = resultOf(share, position);
    });
  }

  return { $typeName: 'towpath.v1.PublishResponse', results };
}

function resultOf({ partition, outcome }: ShareOutcome, position: number): PublishResult {
  if (outcome instanceof Error) {
    // The list would be repeated for each record, so a result names only the first that was refused.
    const value = errorToWire(outcome);

    value.refusedRecords = value.refusedRecords.slice(0, 1);

    return { $typeName: 'towpath.v1.PublishResult', partition, result: { case: 'error', value } };
  }

  const fate = outcome.diverted === undefined ? position : outcomeAt(outcome.diverted, position);
  const diverted = typeof fate === 'number' ? undefined : fate;
  const offset = outcome.baseOffset + (typeof fate === 'number' ? fate : 0);

  return {
    $typeName: 'towpath.v1.PublishResult',
    partition: diverted?.partition ?? partition,
    result: {
      case: 'published',
      value: {
        $typeName: 'towpath.v1.PublishedRecord',
        id: diverted?.id ?? outcome.idPrefix + offset,
        offset: diverted === undefined ? BigInt(offset) : diverted.offset,
        appendTimeMs: diverted?.appendTimeMs ?? BigInt(outcome.appendTimeMs),
        durability: durabilityToWire(outcome),
        duplicate: diverted?.duplicate ?? false,
        deliverAtMs: diverted?.deliverAtMs,
      },
    },
  };
}
