// The Publish call: a result for each record.

import type { TowpathError } from '../../base/error.js';
import { errorToWire } from '../../base/error-codec.js';
import type { RawPublishRequest } from '../../gen/towpath/internal/v1/raw_pb.js';
import type { PublishResponse, PublishResult } from '../../gen/towpath/v1/broker_pb.js';
import type { Receipt } from '../../partition/receipt.js';
import type { Publisher } from '../write/publisher.js';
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
      results[place] = {
        $typeName: 'towpath.v1.PublishResult',
        partition: share.partition,
        result: resultOf(share.outcome, position),
      };
    });
  }

  return { $typeName: 'towpath.v1.PublishResponse', results };
}

function resultOf(outcome: Receipt | TowpathError, position: number): PublishResult['result'] {
  if (outcome instanceof Error) {
    // The list would be repeated for each record, so a result names only the first that was refused.
    const value = errorToWire(outcome);

    value.refusedRecords = value.refusedRecords.slice(0, 1);

    return { case: 'error', value };
  }

  const offset = outcome.baseOffset + position;

  return {
    case: 'published',
    value: {
      $typeName: 'towpath.v1.PublishedRecord',
      id: outcome.idPrefix + offset,
      offset: BigInt(offset),
      appendTimeMs: BigInt(outcome.appendTimeMs),
      durability: durabilityToWire(outcome),
    },
  };
}
