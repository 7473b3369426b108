// Sends one message to a subscription's URL or mail address, in its format.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../base/error.js';
import { randomId } from '../base/ids.js';
import type { NodeEnv } from '../env/env.js';
import type { PushResult } from '../env/outbound.js';
import { type RawDeliveredBatch, RawDeliveredBatchSchema } from '../gen/towpath/internal/v1/raw_pb.js';
import type { SubscriptionSettings } from '../settings/subscription.js';
import type { MetadataState } from '../metadata/state.js';
import { filterTagsOf, type SubscriptionInfo } from '../metadata/subscriptions/subscription-info.js';
import { mapBatch, type RecordFields } from '../record/decode.js';
import { BatchWriter, MeasuredRecord } from '../record/encode.js';
import { splitBatch } from '../record/select.js';
import { TRACE_HEADERS } from '../record/trace-context.js';
import { envelopeOf, type PushMessage } from './envelope.js';
import { MAX_HEADER_CHARACTERS } from './header-text.js';
import { passedHeaders } from './passed-headers.js';
import { signatureHeaders } from './signing.js';

const SAMPLE_VALUE = 'This is a test message from Towpath.';

/** One tag more than a header could hold shows that some are left out. */
const MAX_TAGS = MAX_HEADER_CHARACTERS + 1;

export class PushTargets {
  constructor(
    private readonly env: Pick<NodeEnv, 'clock' | 'random' | 'outbound'>,
    private readonly state: MetadataState,

    /** Appends a batch to a topic once, with no regard to repeats. */
    private readonly append: (topic: string, batch: Uint8Array, signal: AbortSignal) => Promise<void>,
  ) {}

  /** Throws if this node can tell that nothing would ever get there. */
  check({ url, mail }: SubscriptionSettings): void {
    const { outbound } = this.env;
    const refusal = (url && outbound.refusalOfUrl(url)) || (mail && outbound.refusalOfMail());

    if (refusal) {
      throw new TowpathError('INVALID_SETTING', refusal);
    }
  }

  messagesOf(
    subscription: SubscriptionInfo,
    batches: readonly RawDeliveredBatch[],
    attempt: number,
  ): PushMessage[] {
    const { name: subscriptionName, description, settings } = subscription;
    const excerpt = {
      headers: new Set(['content-type', ...TRACE_HEADERS, ...settings.passHeaders]),
      maxTags: MAX_TAGS,
    };

    return batches.flatMap(({ batch, topic, idPrefix, baseOffset, offsets, appendTimeMs }) => {
      const topicOwner = this.state.topicsByName.get(topic)?.application ?? '';
      const records = splitBatch(batch);

      const messageOf = ({ key, value, headers, tags }: RecordFields, position: number): PushMessage => ({
        id: idPrefix + (offsets[position] ?? Number(baseOffset) + position),
        topic,
        topicOwner,
        subscriptionName,
        subscriber: description.creator,
        attempt,
        appendTimeMs: Number(appendTimeMs),
        key,
        value,
        headers,
        tags,
        record: records[position] as Uint8Array,
        filterTag: settings.filterTag,
      });

      return mapBatch(batch, messageOf, excerpt);
    });
  }

  /** A failure is in the result, so the promise never rejects. */
  send(
    { id, settings, stored }: SubscriptionInfo,
    message: PushMessage,
    signal: AbortSignal,
  ): Promise<PushResult> {
    const { clock, outbound } = this.env;
    const { url, mail, format, pushTimeoutMs: timeoutMs } = settings;
    const { headers, body } = envelopeOf(message, format);

    if (mail !== '') {
      return outbound.mail(
        { to: mail, subject: `Message ${message.id} from ${message.topic}`, headers, body, timeoutMs },
        signal,
      );
    }

    const secrets =
      clock.wallMs() < Number(stored.overlapEndTimeMs)
        ? [stored.secret, stored.formerSecret]
        : [stored.secret];
    const signature = signatureHeaders(
      {
        id: `msg_${message.id}_${id}${stored.nonce && `-${stored.nonce}`}`,
        timeMs: outbound.realTimeMs() - clock.machineSkewMs(),
        secrets,
      },
      body,
    );

    if (message.headers.length > 0) {
      Object.assign(headers, passedHeaders(message.headers, settings.passHeaders));
    }

    for (const { name, value } of settings.headers) {
      headers[name] = value;
    }

    return outbound.post({ url, headers: Object.assign(headers, signature), body, timeoutMs }, signal);
  }

  /** The sample is in no topic, and its id begins with `test-`. */
  async sendSample(subscription: SubscriptionInfo, signal: AbortSignal): Promise<PushResult> {
    const { topic, settings } = subscription;
    const writer = new BatchWriter(0);

    writer.add(
      new MeasuredRecord({
        value: SAMPLE_VALUE,
        tags: filterTagsOf(settings),
      }),
    );

    if (settings.toTopic !== '') {
      return this.append(settings.toTopic, writer.finish(), signal).then(
        () => ({}),
        (error: unknown) => ({ error: TowpathError.from(error).message }),
      );
    }

    const sample = create(RawDeliveredBatchSchema, {
      topic,
      batch: writer.finish(),
      idPrefix: `test-${randomId(this.env.random)}-`,
      appendTimeMs: BigInt(this.env.clock.wallMs()),
    });

    return this.send(subscription, this.messagesOf(subscription, [sample], 1)[0] as PushMessage, signal);
  }
}
