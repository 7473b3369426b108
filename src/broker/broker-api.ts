// Every public call, free of any transport. Each comes with its principal, and ends by its deadline or when the
// node shuts down.

import { create } from '@bufbuild/protobuf';
import { Limiter } from '../base/scheduling.js';
import { abortable, DEFAULT_TIMEOUT_MS, linkSignals, throwIfAborted, withTimeout } from '../base/wait.js';
import type { Env } from '../env/env.js';
import * as raw from '../gen/towpath/internal/v1/raw_pb.js';
import { SiftAction } from '../gen/towpath/internal/v1/window_pb.js';
import type * as admin from '../gen/towpath/v1/admin_pb.js';
import * as broker from '../gen/towpath/v1/broker_pb.js';
import * as sub from '../gen/towpath/v1/subscription_pb.js';
import type * as trace from '../gen/towpath/v1/trace_pb.js';
import type { Members } from '../subscription/members.js';
import { acceptLoss } from './accept-loss.js';
import type { Call, Sink } from './call.js';
import { type ClusterReportParts, reportCluster } from './cluster-report.js';
import { clearDeadLetters, listDeadLetters } from './dead-letter-admin.js';
import { type ProduceParts, ProduceSession } from './produce-session.js';
import { Publisher } from './publish.js';
import { fetch, MAX_FETCH_WAIT_MS, type ReadParts, ReadSession } from './read-session.js';
import { SubscriptionAdmin, type SubscriptionAdminParts } from './subscription-admin.js';
import { getSubscription, listSubscriptions } from './subscription-report.js';
import { targetsOf } from './target.js';
import { TopicAdmin, type TopicAdminParts } from './topic-admin.js';
import { listAttempts, traceMessage } from './trace-report.js';

/** A call is ended this long before its client would give up, so that the client hears why. */
const DEADLINE_MARGIN_MS = 200;

/** How many partitions a node scans at once, for all traces by key. */
const KEY_SCANS_AT_ONCE = 8;

export type BrokerParts = ProduceParts &
  ReadParts &
  TopicAdminParts &
  SubscriptionAdminParts &
  ClusterReportParts & { readonly members: Members };

export class BrokerApi {
  private readonly publisher: Publisher;
  private readonly topics: TopicAdmin;
  private readonly subscriptions: SubscriptionAdmin;
  private readonly keyScans = new Limiter(KEY_SCANS_AT_ONCE);

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'logger'>,
    private readonly parts: BrokerParts,

    /** Aborted when the node shuts down. */
    private readonly closed: AbortSignal,
  ) {
    this.publisher = new Publisher(env, parts.metadata, parts.writes, parts.journal);
    this.topics = new TopicAdmin(parts);
    this.subscriptions = new SubscriptionAdmin(env.random, parts);
  }

  publish(call: Call, request: raw.RawPublishRequest): Promise<broker.PublishResponse> {
    return this.unary(call, (signal) => this.publisher.publish(call, request, signal));
  }

  produce(
    call: Call,
    requests: AsyncIterable<raw.RawProduceRequest>,
    sink: Sink<broker.ProduceResponse>,
  ): Promise<void> {
    return this.stream(call, (signal) => new ProduceSession(this.parts, call, sink, signal).run(requests));
  }

  read(call: Call, request: broker.ReadRequest, sink: Sink<raw.RawReadResponse>): Promise<void> {
    return this.stream(call, (signal) => new ReadSession(this.parts, request, sink, signal).run());
  }

  fetch(call: Call, request: broker.FetchRequest): Promise<raw.RawFetchResponse> {
    const timeoutMs = call.timeoutMs ?? DEFAULT_TIMEOUT_MS + MAX_FETCH_WAIT_MS;

    return this.unary({ ...call, timeoutMs }, (signal, deadlineMs) =>
      fetch(this.parts, request, signal, deadlineMs),
    );
  }

  subscribe(
    call: Call,
    requests: AsyncIterable<broker.SubscribeRequest>,
    sink: Sink<raw.RawSubscribeResponse>,
  ): Promise<void> {
    return this.stream(call, (signal) =>
      this.parts.members.serve(
        requests,
        (event) => sink.send(create(raw.RawSubscribeResponseSchema, { event })),
        signal,
      ),
    );
  }

  locate(call: Call, request: broker.LocateRequest): Promise<broker.LocateResponse> {
    const { metadata, routes, nodeId } = this.parts;

    return this.unary(call, async (signal) => {
      const found = request.topic === '' ? undefined : await metadata.topic(request.topic, signal);
      const topic = found?.topic;
      const joined = [...metadata.state.nodes.values()].filter(({ address }) => address !== '');

      return create(broker.LocateResponseSchema, {
        clusterId: metadata.state.clusterId,
        nodeId,
        addresses: Object.fromEntries(joined.map(({ id, address }) => [id, address])),
        leaders: topic && targetsOf(topic).map((target) => routes.leaderOf(target) ?? 0),
        maxMessageBytes: topic?.settings.maxMessageBytes,
        stale: found?.isStale,
      });
    });
  }

  createTopic(call: Call, request: admin.CreateTopicRequest): Promise<admin.CreateTopicResponse> {
    return this.change(call, 'create', { topic: request.name }, (signal) =>
      this.topics.create(request, signal),
    );
  }

  updateTopic(call: Call, request: admin.UpdateTopicRequest): Promise<admin.UpdateTopicResponse> {
    return this.change(call, 'alter', { topic: request.name }, (signal) =>
      this.topics.update(request, signal),
    );
  }

  deleteTopic(call: Call, request: admin.DeleteTopicRequest): Promise<admin.DeleteTopicResponse> {
    return this.change(call, 'delete', { topic: request.name }, (signal) =>
      this.topics.delete(request, signal),
    );
  }

  getTopic(call: Call, request: admin.GetTopicRequest): Promise<admin.GetTopicResponse> {
    return this.unary(call, (signal) => this.topics.get(request, signal));
  }

  listTopics(call: Call, request: admin.ListTopicsRequest): Promise<admin.ListTopicsResponse> {
    return this.unary(call, (signal) => this.topics.list(request, signal));
  }

  createSubscription(
    call: Call,
    request: sub.CreateSubscriptionRequest,
  ): Promise<sub.CreateSubscriptionResponse> {
    return this.change(call, 'create', request, (signal) =>
      this.parts.members.expecting(this.subscriptions.create(request, call.principal, signal)),
    );
  }

  updateSubscription(
    call: Call,
    request: sub.UpdateSubscriptionRequest,
  ): Promise<sub.UpdateSubscriptionResponse> {
    return this.change(call, 'alter', request, (signal) => this.subscriptions.update(request, signal));
  }

  renewSubscription(
    call: Call,
    request: sub.RenewSubscriptionRequest,
  ): Promise<sub.RenewSubscriptionResponse> {
    return this.change(call, 'renew', request, (signal) => this.subscriptions.renew(request, signal));
  }

  seekSubscription(call: Call, request: sub.SeekSubscriptionRequest): Promise<sub.SeekSubscriptionResponse> {
    const work = (signal: AbortSignal): Promise<sub.SeekSubscriptionResponse> =>
      this.subscriptions.seek(request, signal);

    return request.dryRun ? this.unary(call, work) : this.change(call, 'seek', request, work);
  }

  rotateSubscriptionSecret(
    call: Call,
    request: sub.RotateSubscriptionSecretRequest,
  ): Promise<sub.RotateSubscriptionSecretResponse> {
    return this.change(call, 'rotate-secret', request, (signal) =>
      this.subscriptions.rotateSecret(request, signal),
    );
  }

  testSubscription(call: Call, request: sub.TestSubscriptionRequest): Promise<sub.TestSubscriptionResponse> {
    return this.unary(call, (signal) => this.subscriptions.test(request, signal));
  }

  deleteSubscription(
    call: Call,
    request: sub.DeleteSubscriptionRequest,
  ): Promise<sub.DeleteSubscriptionResponse> {
    return this.change(call, 'delete', request, (signal) => this.subscriptions.delete(request, signal));
  }

  getSubscription(call: Call, request: sub.GetSubscriptionRequest): Promise<sub.GetSubscriptionResponse> {
    return this.unary(call, (signal) => getSubscription(this.parts, request, signal));
  }

  listSubscriptions(
    call: Call,
    request: sub.ListSubscriptionsRequest,
  ): Promise<sub.ListSubscriptionsResponse> {
    return this.unary(call, (signal) => listSubscriptions(this.parts, request, signal));
  }

  listDeadLetters(call: Call, request: sub.ListDeadLettersRequest): Promise<raw.RawListDeadLettersResponse> {
    return this.unary(call, (signal) => listDeadLetters(this.parts, request, signal));
  }

  redriveDeadLetters(
    call: Call,
    request: sub.RedriveDeadLettersRequest,
  ): Promise<sub.RedriveDeadLettersResponse> {
    return this.change(call, 'redrive', request, async (signal) =>
      create(sub.RedriveDeadLettersResponseSchema, {
        count: await clearDeadLetters(this.parts, request, SiftAction.REDRIVE, signal),
      }),
    );
  }

  purgeDeadLetters(call: Call, request: sub.PurgeDeadLettersRequest): Promise<sub.PurgeDeadLettersResponse> {
    return this.change(call, 'purge', request, async (signal) =>
      create(sub.PurgeDeadLettersResponseSchema, {
        count: await clearDeadLetters(this.parts, request, SiftAction.PURGE, signal),
      }),
    );
  }

  traceMessage(call: Call, request: trace.TraceMessageRequest): Promise<trace.TraceMessageResponse> {
    return this.unary(call, (signal) => traceMessage(this.parts, this.keyScans, request, signal));
  }

  listAttempts(call: Call, request: trace.ListAttemptsRequest): Promise<trace.ListAttemptsResponse> {
    return this.unary(call, (signal) => listAttempts(this.parts, request, signal));
  }

  acceptLoss(call: Call, request: admin.AcceptLossRequest): Promise<admin.AcceptLossResponse> {
    return this.change(call, 'accept-loss', { topic: request.topic }, (signal) =>
      acceptLoss(this.parts, request, signal),
    );
  }

  getCluster(call: Call): Promise<admin.GetClusterResponse> {
    return this.unary(call, (signal) => reportCluster(this.parts, signal));
  }

  private async change<T>(
    call: Call,
    action: string,
    { topic, name: subscription }: { readonly topic: string; readonly name?: string },
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const response = await this.unary(call, work);

    this.env.logger.info({ principal: call.principal, action, topic, subscription }, 'Served a change');

    return response;
  }

  private unary<T>(call: Call, work: (signal: AbortSignal, deadlineMs: number) => Promise<T>): Promise<T> {
    const { clock } = this.env;
    const allowedMs = call.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const timeoutMs = allowedMs - Math.min(DEADLINE_MARGIN_MS, allowedMs / 10);

    return withTimeout(clock, timeoutMs, [call.signal, this.closed], async (signal) => {
      throwIfAborted(signal);

      return work(signal, clock.monotonicMs() + timeoutMs);
    });
  }

  private async stream(call: Call, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const { scope, release } = linkSignals([call.signal, this.closed]);

    try {
      await abortable(work(scope.signal), scope.signal);
    } finally {
      release();
    }
  }
}
