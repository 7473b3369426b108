// Every public call, free of any transport. Each comes with its principal, and ends by its deadline or when the
// node shuts down.

import { create } from '@bufbuild/protobuf';
import { abortable, DEFAULT_TIMEOUT_MS, linkSignals, throwIfAborted, withTimeout } from '../base/wait.js';
import type { Env } from '../env/env.js';
import type * as raw from '../gen/towpath/internal/v1/raw_pb.js';
import type * as admin from '../gen/towpath/v1/admin_pb.js';
import * as broker from '../gen/towpath/v1/broker_pb.js';
import { acceptLoss } from './accept-loss.js';
import type { Call, Sink } from './call.js';
import { type ClusterReportParts, reportCluster } from './cluster-report.js';
import { type ProduceParts, ProduceSession } from './produce-session.js';
import { Publisher } from './publish.js';
import { fetch, MAX_FETCH_WAIT_MS, type ReadParts, ReadSession } from './read-session.js';
import { targetsOf } from './target.js';
import { TopicAdmin, type TopicAdminParts } from './topic-admin.js';

/** A call is ended this long before its client would give up, so that the client hears why. */
const DEADLINE_MARGIN_MS = 200;

export type BrokerParts = ProduceParts & ReadParts & TopicAdminParts & ClusterReportParts;

export class BrokerApi {
  private readonly publisher: Publisher;
  private readonly topics: TopicAdmin;

  constructor(
    private readonly env: Pick<Env, 'clock' | 'random' | 'logger'>,
    private readonly parts: BrokerParts,

    /** Aborted when the node shuts down. */
    private readonly closed: AbortSignal,
  ) {
    this.publisher = new Publisher(env, parts.metadata, parts.writes);
    this.topics = new TopicAdmin(parts);
  }

  publish(call: Call, request: raw.RawPublishRequest): Promise<broker.PublishResponse> {
    return this.unary(call, (signal) => this.publisher.publish(request, signal));
  }

  produce(
    call: Call,
    requests: AsyncIterable<raw.RawProduceRequest>,
    sink: Sink<broker.ProduceResponse>,
  ): Promise<void> {
    return this.stream(call, (signal) => new ProduceSession(this.parts, sink, signal).run(requests));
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
    return this.change(call, 'create', request.name, (signal) => this.topics.create(request, signal));
  }

  updateTopic(call: Call, request: admin.UpdateTopicRequest): Promise<admin.UpdateTopicResponse> {
    return this.change(call, 'alter', request.name, (signal) => this.topics.update(request, signal));
  }

  deleteTopic(call: Call, request: admin.DeleteTopicRequest): Promise<admin.DeleteTopicResponse> {
    return this.change(call, 'delete', request.name, (signal) => this.topics.delete(request, signal));
  }

  getTopic(call: Call, request: admin.GetTopicRequest): Promise<admin.GetTopicResponse> {
    return this.unary(call, (signal) => this.topics.get(request, signal));
  }

  listTopics(call: Call, request: admin.ListTopicsRequest): Promise<admin.ListTopicsResponse> {
    return this.unary(call, (signal) => this.topics.list(request, signal));
  }

  acceptLoss(call: Call, request: admin.AcceptLossRequest): Promise<admin.AcceptLossResponse> {
    return this.change(call, 'accept-loss', request.topic, (signal) =>
      acceptLoss(this.parts, request, signal),
    );
  }

  getCluster(call: Call): Promise<admin.GetClusterResponse> {
    return this.unary(call, (signal) => reportCluster(this.parts, signal));
  }

  private async change<T>(
    call: Call,
    action: string,
    topic: string,
    work: (signal: AbortSignal) => Promise<T>,
  ): Promise<T> {
    const response = await this.unary(call, work);

    this.env.logger.info({ principal: call.principal, action, topic }, 'Served a change to a topic');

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
