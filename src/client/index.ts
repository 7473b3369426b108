// The package's main export: the SDK. Everything here is kept for good, so only what users need is here.

/// <reference types="node" preserve="true" />

import { systemClock, systemRandom } from '../base/system.js';
import { type Client, type ConnectOptions, openClient } from './client.js';
import { grpcTransport } from './connection/grpc-transport.js';

export {
  type ErrorDetails,
  type OffsetRange,
  type Outcome,
  type Reason,
  type SchemaIssue,
  TowpathError,
} from '../base/error.js';
export type { Compression } from '../record/compression.js';
export { NULL_HEADER_VALUE } from '../record/format.js';
export type { Header, Origin } from '../record/decode.js';
export type { DeliveryType } from '../record/delivery-type.js';
export type { HeaderInput, RecordInput } from '../record/encode.js';
export type { Access, ExplainGrantsOptions, ListGrantsOptions } from './admin/access.js';
export type { Admin, DeleteTopicOptions } from './admin/admin.js';
export type { AuditEntry, AuditLog, AuditOutcome, ListAuditEntriesOptions } from './admin/audit.js';
export type { Client, ConnectOptions } from './client.js';
export type { DrainNodeOptions, RebalanceOptions, RemoveNodeOptions } from './admin/cluster-admin.js';
export type {
  ClusterDescription,
  NodeDescription,
  NodeState,
  PartitionMove,
  Problem,
} from './admin/cluster.js';
export type { DeadLetter, DeadLetterOptions } from './admin/dead-letter.js';
export type { DeliveredBatch } from './subscriber/delivered-batch.js';
export type { DeliveredMessage, NackOptions } from './subscriber/delivered-message.js';
export type { Grant, Grantee, GrantExplanation, NewGrant, Rights } from './admin/grant.js';
export type {
  Group,
  GroupDescription,
  GroupMember,
  GroupPartition,
  SeekGroupOptions,
} from './admin/group-admin.js';
export type { ListOptions } from './admin/listing.js';
export type { Message, MessageBatch } from './message.js';
export type { CallOptions } from './options.js';
export type { PartitionPositions, Position } from './position.js';
export type { ListPrincipalsOptions, UserSettings } from './admin/principal-admin.js';
export type { Application, ApplicationWithSecret, Caller, Role, User } from './admin/principal.js';
export type { ListQuotasOptions, NewQuota, Quota, QuotaLimits, QuotaWithUsage } from './admin/quota-admin.js';
export type { Producer, ProducerOptions } from './producer/producer.js';
export type { RecordOf, SendOptions } from './producer/send-options.js';
export type { Transaction } from './producer/transaction.js';
export type { ReadOptions } from './reader/read-options.js';
export type { Reader } from './reader/reader.js';
export type { RotateSecretOptions } from './admin/rotation.js';
export type { ScheduledMessage } from './admin/scheduled.js';
export type { StandardSchema } from './schema/standard-schema.js';
export type { TlsOptions } from './connection/security.js';
export type { Durability, ScheduledResult, SendResult } from './producer/send-result.js';
export type { Assignment, RunOptions, SubscribeOptions } from './subscriber/subscribe-options.js';
export type { Subscriber } from './subscriber/subscriber.js';
export type { ListSubscriptionsOptions, SeekOptions, TestOutcome } from './admin/subscription-admin.js';
export type {
  CursorMove,
  MemberDescription,
  StuckMessage,
  SubscriptionDescription,
  SubscriptionPartition,
} from './admin/subscription-description.js';
export type {
  NewSubscription,
  Order,
  PushFormat,
  RetryPolicy,
  Scope,
  Subscription,
  SubscriptionSettings,
  SubscriptionState,
} from './admin/subscription.js';
export type {
  OpenTransaction,
  PartitionDescription,
  Permission,
  Topic,
  TopicDescription,
  TopicImport,
  TopicSettings,
} from './admin/topic.js';
export type {
  Absence,
  AttemptList,
  DeliveryAttempt,
  DeliveryEvent,
  DeliveryOutcome,
  HistoryCoverage,
  ListAttemptsOptions,
  MessageTrace,
  PublishEvent,
  Trace,
  TraceEvent,
  TraceOptions,
} from './admin/trace.js';

/** Connects to a cluster. Fails at once if no server can be reached; from then on, reconnects by itself. */
export function connect(options: ConnectOptions = {}): Promise<Client> {
  return openClient({ clock: systemClock, random: systemRandom, transport: grpcTransport }, options);
}
