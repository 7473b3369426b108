// Managing topics, and through its base classes, subscriptions and the cluster.

import { create } from '@bufbuild/protobuf';
import { TowpathError } from '../../base/error.js';
import { randomId } from '../../base/ids.js';
import { checkSubscriptionName } from '../../base/subscription-name.js';
import { checkTopicName } from '../../base/topic-name.js';
import * as wire from '../../gen/towpath/v1/admin_pb.js';
import {
  CancelScheduledRequestSchema,
  ListScheduledRequestSchema,
} from '../../gen/towpath/v1/schedule_pb.js';
import { ListAttemptsRequestSchema, TraceMessageRequestSchema } from '../../gen/towpath/v1/trace_pb.js';
import { methods } from '../../protocol/methods.js';
import { ClusterAdmin } from './cluster-admin.js';
import { allPages, LIST_RULES, type ListOptions, MAX_PAGE_SIZE } from './listing.js';
import { CALL_RULES, type CallOptions, checkObject, checkOptions, checkValue, RULES } from '../options.js';
import { scheduledFromWire, type ScheduledMessage } from './scheduled.js';
import {
  partitionFromWire,
  settingsToWire,
  type Topic,
  type TopicDescription,
  topicFromWire,
  type TopicSettings,
} from './topic.js';
import {
  type AttemptList,
  ATTEMPTS_RULES,
  attemptsFromWire,
  type ListAttemptsOptions,
  type Trace,
  TRACE_RULES,
  traceFromWire,
  type TraceOptions,
} from './trace.js';

export interface DeleteTopicOptions extends CallOptions {
  /** Also deletes its subtopics. Default: false. */
  readonly recursive?: boolean | undefined;

  /** Goes ahead in spite of subscriptions, and deletes those of the topics that go. Default: false. */
  readonly force?: boolean | undefined;
}

const DELETE_RULES = { ...CALL_RULES, recursive: RULES.flag, force: RULES.flag };
const TOPIC_EXAMPLE = "{ name: 'orders', partitions: 3 }";

export class Admin extends ClusterAdmin {
  /**
   * Resolves once the topic can be written to. With `ifNotExists`, an existing one is returned unchanged, and
   * `differences` names the given settings that differ from its own. One that lacks a wanted sensitive field is refused.
   */
  async createTopic(
    wanted: TopicSettings & { readonly name: string; readonly ifNotExists?: boolean | undefined },
    options?: CallOptions,
  ): Promise<Topic & { readonly created: boolean; readonly differences: readonly string[] }> {
    checkObject('createTopic', wanted, TOPIC_EXAMPLE);

    const { name, ifNotExists, ...settings } = wanted;

    checkOptions('createTopic', { ifNotExists }, { ifNotExists: RULES.flag });
    checkOptions('createTopic', options, CALL_RULES);

    const request = create(wire.CreateTopicRequestSchema, {
      name: checkTopicName(name),
      ifNotExists,
      ...settingsToWire(settings),
      requestId: randomId(this.random),
    });
    const { topic, created, differences } = await this.router.call(methods.createTopic, request, options);

    return { ...topicFromWire(topic), created, differences };
  }

  /** Changes the settings that are given, and resolves once every partition has committed them. Replicas follow later. */
  async alterTopic(wanted: TopicSettings & { readonly name: string }, options?: CallOptions): Promise<Topic> {
    checkObject('alterTopic', wanted, TOPIC_EXAMPLE);
    checkOptions('alterTopic', options, CALL_RULES);

    const { name, ...settings } = wanted;
    const request = create(wire.UpdateTopicRequestSchema, {
      name: checkTopicName(name),
      ...settingsToWire(settings),
      requestId: randomId(this.random),
    });

    return topicFromWire((await this.router.call(methods.updateTopic, request, options)).topic);
  }

  /** The topic, with each partition's leader, replicas and offsets. */
  async describeTopic(name: string, options?: CallOptions): Promise<TopicDescription> {
    checkOptions('describeTopic', options, CALL_RULES);

    const response = await this.router.call(
      methods.getTopic,
      create(wire.GetTopicRequestSchema, { name: checkTopicName(name) }),
      options,
    );
    const partitions = response.partitions.map(partitionFromWire);

    return {
      ...topicFromWire(response.topic),
      partitions,
      stale: response.stale || partitions.some((partition) => partition.stale),
    };
  }

  /** All pages, in name order. */
  async listTopics(options: ListOptions = {}): Promise<Topic[]> {
    checkOptions('listTopics', options, LIST_RULES);

    const pages = await allPages(options, (page) =>
      this.router.call(
        methods.listTopics,
        create(wire.ListTopicsRequestSchema, { ...page, prefix: options.prefix }),
        options,
      ),
    );

    return pages.flatMap(({ topics }) => topics.map(topicFromWire));
  }

  /** Deletes the topic and its messages for good. Refused while it or a subtopic has a subscription. */
  async deleteTopic(name: string, options?: DeleteTopicOptions): Promise<void> {
    checkOptions('deleteTopic', options, DELETE_RULES);

    const request = create(wire.DeleteTopicRequestSchema, {
      recursive: options?.recursive,
      force: options?.force,
      name: checkTopicName(name),
      requestId: randomId(this.random),
    });

    await this.router.call(methods.deleteTopic, request, options);
  }

  /** Compacts all that is committed, up to any open transaction, and resolves once every replica has. */
  async compactTopic(name: string, options?: CallOptions): Promise<void> {
    checkOptions('compactTopic', options, CALL_RULES);

    const request = create(wire.CompactTopicRequestSchema, { name: checkTopicName(name) });

    await this.router.call(methods.compactTopic, request, options);
  }

  /** The messages that wait to enter a topic, the soonest first. They come a page at a time, as they may be many. */
  async *listScheduled(topic: string, options?: CallOptions): AsyncGenerator<ScheduledMessage, void> {
    checkOptions('listScheduled', options, CALL_RULES);

    const wanted = { topic: checkTopicName(topic), pageSize: MAX_PAGE_SIZE };
    let pageToken = '';

    do {
      const request = create(ListScheduledRequestSchema, { ...wanted, pageToken });
      const page = await this.router.call(methods.listScheduled, request, options);

      yield* page.messages.map((message) => scheduledFromWire(wanted.topic, message));
      pageToken = page.nextPageToken;
    } while (pageToken !== '');
  }

  /** Fails with `MESSAGE_NOT_SCHEDULED` if the message has entered the topic, or was cancelled before. */
  async cancelScheduled(topic: string, id: string, options?: CallOptions): Promise<void> {
    checkValue("A scheduled message's id", id, RULES.text);
    checkOptions('cancelScheduled', options, CALL_RULES);

    const request = create(CancelScheduledRequestSchema, { topic: checkTopicName(topic), id });

    await this.router.call(methods.cancelScheduled, request, options);
  }

  /** What happened to the message with an id, or to those with a key, while the topic's logging was on. */
  async traceMessage(topic: string, options: TraceOptions): Promise<Trace> {
    checkObject('traceMessage', options, "{ key: 'o-17' }");
    checkOptions('traceMessage', options, TRACE_RULES);

    const { id, key, since } = options;

    if ((id === undefined) === (key === undefined)) {
      throw new TowpathError(
        'INVALID_ARGUMENT',
        'traceMessage takes either an id or a key. Give one of them.',
      );
    }

    const request = create(TraceMessageRequestSchema, {
      topic: checkTopicName(topic),
      by: id === undefined ? { case: 'key', value: Buffer.from(key ?? '') } : { case: 'id', value: id },
      sinceTimeMs: since && BigInt(since.getTime()),
    });

    return traceFromWire(await this.router.call(methods.traceMessage, request, options));
  }

  /** A subscription's latest deliveries from topics whose logging was on. */
  async listAttempts(topic: string, name: string, options: ListAttemptsOptions = {}): Promise<AttemptList> {
    checkOptions('listAttempts', options, ATTEMPTS_RULES);

    const request = create(ListAttemptsRequestSchema, {
      topic: checkTopicName(topic),
      name: checkSubscriptionName(name),
      limit: options.limit,
      failedOnly: options.failedOnly,
    });

    return attemptsFromWire(await this.router.call(methods.listAttempts, request, options));
  }
}
