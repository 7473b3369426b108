// The public calls, with the codecs that the broker and the SDK use for them. Where a message carries records,
// its raw twin stands in for it, so that a batch passes through as bytes.

import {
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import type { GenMessage } from '@bufbuild/protobuf/codegenv2';
import {
  RawFetchResponseSchema,
  RawListDeadLettersResponseSchema,
  type RawProduceRequest,
  RawProduceRequestSchema,
  RawPublishRequestSchema,
  RawPullResponseSchema,
  RawReadResponseSchema,
  RawSubscribeResponseSchema,
} from '../gen/towpath/internal/v1/raw_pb.js';
import { AccessService } from '../gen/towpath/v1/access_pb.js';
import { AdminService } from '../gen/towpath/v1/admin_pb.js';
import { BackupService } from '../gen/towpath/v1/backup_pb.js';
import { BrokerService, type ProduceResponse, ProduceResponseSchema } from '../gen/towpath/v1/broker_pb.js';
import { ImportService } from '../gen/towpath/v1/import_pb.js';
import { encodeFetchResponse, encodeReadResponse, encodeSubscribeResponse } from './delivery-codec.js';
import {
  decodeProduceRequest,
  decodeProduceResponse,
  encodeProduceRequest,
  encodeProduceResponse,
} from './produce-codec.js';

export interface Codec<T> {
  readonly schema: DescMessage;
  encode(this: void, message: T): Uint8Array;
  decode(this: void, bytes: Uint8Array): T;
}

export interface Method<Request, Response> {
  /** As gRPC spells it: `/towpath.v1.BrokerService/Publish`. */
  readonly path: string;
  readonly kind: DescMethod['methodKind'];
  readonly request: Codec<Request>;
  readonly response: Codec<Response>;
}

function decode<Schema extends DescMessage>(schema: Schema, bytes: Uint8Array): MessageShape<Schema> {
  return fromBinary(schema, bytes, { readUnknownFields: false });
}

function codec<Schema extends DescMessage>(
  schema: Schema,
  encode: (message: MessageShape<Schema>) => Uint8Array = (message) => toBinary(schema, message),
): Codec<MessageShape<Schema>> {
  return { schema, encode, decode: (bytes) => decode(schema, bytes) };
}

const produceRequestCodec: Codec<RawProduceRequest> = {
  schema: RawProduceRequestSchema,
  encode: (message) => encodeProduceRequest(message) ?? toBinary(RawProduceRequestSchema, message),
  decode: (bytes) => decodeProduceRequest(bytes) ?? decode(RawProduceRequestSchema, bytes),
};

const produceResponseCodec: Codec<ProduceResponse> = {
  schema: ProduceResponseSchema,
  encode: (message) => encodeProduceResponse(message) ?? toBinary(ProduceResponseSchema, message),
  decode: (bytes) => decodeProduceResponse(bytes) ?? decode(ProduceResponseSchema, bytes),
};

function method<Request, Response>(
  descriptor: DescMethod,
  request: Codec<Request>,
  response: Codec<Response>,
): Method<Request, Response> {
  const path = `/${descriptor.parent.typeName}/${descriptor.name}`;

  return { path, kind: descriptor.methodKind, request, response };
}

function plain<Input extends DescMessage, Output extends DescMessage>(
  descriptor: DescMethod & { input: Input; output: Output },
): Method<MessageShape<Input>, MessageShape<Output>> {
  return method(descriptor, codec<Input>(descriptor.input), codec<Output>(descriptor.output));
}

const { publish, produce, read, fetch, subscribe, pull, ack, nack, locate } = BrokerService.method;
const admin = AdminService.method;
const access = AccessService.method;
const backup = BackupService.method;

/** Every transport serves all of these. */
export const SERVICES = [BrokerService, AdminService, AccessService, BackupService, ImportService];

export const methods = {
  publish: method(publish, codec(RawPublishRequestSchema), codec(publish.output)),
  produce: method(produce, produceRequestCodec, produceResponseCodec),
  read: method(read, codec(read.input), codec(RawReadResponseSchema, encodeReadResponse)),
  fetch: method(fetch, codec(fetch.input), codec(RawFetchResponseSchema, encodeFetchResponse)),
  subscribe: method(
    subscribe,
    codec(subscribe.input),
    codec(RawSubscribeResponseSchema, encodeSubscribeResponse),
  ),
  pull: method(pull, codec(pull.input), codec(RawPullResponseSchema)),
  ack: plain(ack),
  nack: plain(nack),
  locate: plain(locate),
  initTransactions: plain(BrokerService.method.initTransactions),
  commitTransaction: plain(BrokerService.method.commitTransaction),
  createTopic: plain(admin.createTopic),
  getTopic: plain(admin.getTopic),
  listTopics: plain(admin.listTopics),
  listBranches: plain(admin.listBranches),
  listMessages: plain(admin.listMessages),
  updateTopic: plain(admin.updateTopic),
  deleteTopic: plain(admin.deleteTopic),
  compactTopic: plain(admin.compactTopic),
  listScheduled: plain(admin.listScheduled),
  cancelScheduled: plain(admin.cancelScheduled),
  createSubscription: plain(admin.createSubscription),
  getSubscription: plain(admin.getSubscription),
  listSubscriptions: plain(admin.listSubscriptions),
  updateSubscription: plain(admin.updateSubscription),
  renewSubscription: plain(admin.renewSubscription),
  seekSubscription: plain(admin.seekSubscription),
  retrySubscription: plain(admin.retrySubscription),
  rotateSubscriptionSecret: plain(admin.rotateSubscriptionSecret),
  testSubscription: plain(admin.testSubscription),
  deleteSubscription: plain(admin.deleteSubscription),
  listDeadLetters: method(
    admin.listDeadLetters,
    codec(admin.listDeadLetters.input),
    codec(RawListDeadLettersResponseSchema),
  ),
  redriveDeadLetters: plain(admin.redriveDeadLetters),
  purgeDeadLetters: plain(admin.purgeDeadLetters),
  traceMessage: plain(admin.traceMessage),
  listAttempts: plain(admin.listAttempts),
  listGroups: plain(admin.listGroups),
  getGroup: plain(admin.getGroup),
  seekGroup: plain(admin.seekGroup),
  deleteGroup: plain(admin.deleteGroup),
  acceptLoss: plain(admin.acceptLoss),
  getCluster: plain(admin.getCluster),
  rebalanceCluster: plain(admin.rebalanceCluster),
  drainNode: plain(admin.drainNode),
  removeNode: plain(admin.removeNode),
  getMetricHistory: plain(admin.getMetricHistory),
  getCaller: plain(access.getCaller),
  signIn: plain(access.signIn),
  signOut: plain(access.signOut),
  createApplication: plain(access.createApplication),
  getApplication: plain(access.getApplication),
  listApplications: plain(access.listApplications),
  rotateApplicationSecret: plain(access.rotateApplicationSecret),
  deleteApplication: plain(access.deleteApplication),
  createUser: plain(access.createUser),
  getUser: plain(access.getUser),
  listUsers: plain(access.listUsers),
  updateUser: plain(access.updateUser),
  deleteUser: plain(access.deleteUser),
  createRole: plain(access.createRole),
  getRole: plain(access.getRole),
  listRoles: plain(access.listRoles),
  deleteRole: plain(access.deleteRole),
  setGrant: plain(access.setGrant),
  listGrants: plain(access.listGrants),
  removeGrant: plain(access.removeGrant),
  explainGrants: plain(access.explainGrants),
  setQuota: plain(access.setQuota),
  listQuotas: plain(access.listQuotas),
  removeQuota: plain(access.removeQuota),
  listAuditEntries: plain(access.listAuditEntries),
  exportCatalog: plain(backup.exportCatalog),
  exportCursors: plain(backup.exportCursors),
  pauseCommits: plain(backup.pauseCommits),
  exportBounds: plain(backup.exportBounds),
  exportRecords: plain(backup.exportRecords),
  beginRestore: plain(backup.beginRestore),
  importRecords: plain(backup.importRecords),
  importCursors: plain(backup.importCursors),
  finishRestore: plain(backup.finishRestore),
  beginImport: plain(ImportService.method.beginImport),
  importBatches: plain(ImportService.method.importBatches),
  importPositions: plain(ImportService.method.importPositions),
  finishImport: plain(ImportService.method.finishImport),
};

export type MethodName = keyof typeof methods;
export type RequestOf<Name extends MethodName> = ReturnType<(typeof methods)[Name]['request']['decode']>;
export type ResponseOf<Name extends MethodName> = ReturnType<(typeof methods)[Name]['response']['decode']>;

/** A response, or the fields to make one of. */
export type InitOf<Name extends MethodName> = MessageInitShape<GenMessage<ResponseOf<Name>>>;

/** The names of the trailers of a failed call. */
export const ERROR_TRAILER = 'towpath-error-bin';
export const REASON_TRAILER = 'towpath-reason';
