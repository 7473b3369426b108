// Every request that is served, and ApiVersions, by which a client learns of them. Nothing is listed that does not work.

import { type Api, defineApi } from './api.js';
import { int16, int32, int64OrNone, rows, since, string, struct, tagged } from './codec/types.js';
import { Code } from './errors.js';
import { ADD_OFFSETS_TO_TXN } from './requests/add-offsets-to-txn.js';
import { ADD_PARTITIONS_TO_TXN } from './requests/add-partitions-to-txn.js';
import { ALTER_CONFIGS, INCREMENTAL_ALTER_CONFIGS } from './requests/alter-configs.js';
import { CREATE_PARTITIONS } from './requests/create-partitions.js';
import { CREATE_TOPICS } from './requests/create-topics.js';
import { DELETE_GROUPS } from './requests/delete-groups.js';
import { DELETE_RECORDS } from './requests/delete-records.js';
import { DELETE_TOPICS } from './requests/delete-topics.js';
import { DESCRIBE_CLUSTER } from './requests/describe-cluster.js';
import { DESCRIBE_CONFIGS } from './requests/describe-configs.js';
import { DESCRIBE_GROUPS } from './requests/describe-groups.js';
import { DESCRIBE_LOG_DIRS } from './requests/describe-log-dirs.js';
import { DESCRIBE_PRODUCERS } from './requests/describe-producers.js';
import { DESCRIBE_TRANSACTIONS } from './requests/describe-transactions.js';
import { END_TXN } from './requests/end-txn.js';
import { FETCH } from './requests/fetch.js';
import { FIND_COORDINATOR } from './requests/find-coordinator.js';
import { HEARTBEAT } from './requests/heartbeat.js';
import { INIT_PRODUCER_ID } from './requests/init-producer-id.js';
import { JOIN_GROUP } from './requests/join-group.js';
import { LEAVE_GROUP } from './requests/leave-group.js';
import { LIST_GROUPS } from './requests/list-groups.js';
import { LIST_OFFSETS } from './requests/list-offsets.js';
import { LIST_TRANSACTIONS } from './requests/list-transactions.js';
import { METADATA } from './requests/metadata.js';
import { OFFSET_COMMIT } from './requests/offset-commit.js';
import { OFFSET_DELETE } from './requests/offset-delete.js';
import { OFFSET_FETCH } from './requests/offset-fetch.js';
import { OFFSET_FOR_LEADER_EPOCH } from './requests/offset-for-leader-epoch.js';
import { PRODUCE } from './requests/produce.js';
import { SASL_AUTHENTICATE, SASL_HANDSHAKE } from './requests/sasl.js';
import { SYNC_GROUP } from './requests/sync-group.js';
import { TXN_OFFSET_COMMIT } from './requests/txn-offset-commit.js';

/** By this, a client knows that it may speak KIP-890. The epoch would rise if the features ever changed. */
const FEATURES = {
  supportedFeatures: [{ name: 'transaction.version', minVersion: 1, maxVersion: 2 }],
  finalizedFeaturesEpoch: 1,
  finalizedFeatures: [{ name: 'transaction.version', maxVersion: 2, minVersion: 2 }],
};

export const API_VERSIONS = defineApi({
  name: 'ApiVersions',
  key: 18,
  versions: [0, 4],
  flexibleSince: 3,
  isOpen: true,
  request: struct({ clientSoftwareName: since(3, string), clientSoftwareVersion: since(3, string) }),
  response: struct({
    errorCode: int16,
    apiKeys: rows({ apiKey: int16, minVersion: int16, maxVersion: int16 }),
    throttleTimeMs: since(1, int32),
    supportedFeatures: tagged(0, rows({ name: string, minVersion: int16, maxVersion: int16 })),
    finalizedFeaturesEpoch: tagged(1, int64OrNone),
    finalizedFeatures: tagged(2, rows({ name: string, maxVersion: int16, minVersion: int16 })),
  }),
  serve: () => ({ apiKeys: API_KEYS, ...FEATURES }),
});

export const APIS: readonly Api[] = [
  [API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE, METADATA, DESCRIBE_CLUSTER, DESCRIBE_LOG_DIRS],
  [INIT_PRODUCER_ID, PRODUCE, FETCH, LIST_OFFSETS, OFFSET_FOR_LEADER_EPOCH, DELETE_RECORDS],
  [FIND_COORDINATOR, JOIN_GROUP, SYNC_GROUP, HEARTBEAT, LEAVE_GROUP],
  [OFFSET_COMMIT, OFFSET_FETCH, OFFSET_DELETE, LIST_GROUPS, DESCRIBE_GROUPS, DELETE_GROUPS],
  [ADD_PARTITIONS_TO_TXN, ADD_OFFSETS_TO_TXN, TXN_OFFSET_COMMIT, END_TXN],
  [LIST_TRANSACTIONS, DESCRIBE_TRANSACTIONS, DESCRIBE_PRODUCERS],
  [
    CREATE_TOPICS,
    DELETE_TOPICS,
    CREATE_PARTITIONS,
    DESCRIBE_CONFIGS,
    ALTER_CONFIGS,
    INCREMENTAL_ALTER_CONFIGS,
  ],
].flat();

export const APIS_BY_KEY: ReadonlyMap<number, Api> = new Map(APIS.map((api) => [api.key, api]));

const API_KEYS: readonly Record<'apiKey' | 'minVersion' | 'maxVersion', number>[] = APIS.map(
  ({ key, versions }) => ({
    apiKey: key,
    minVersion: versions[0],
    maxVersion: versions[1],
  }),
).sort((left, right) => left.apiKey - right.apiKey);

/** The answer to a version that is too new. It is written in version 0. */
export function refuseApiVersions(): object {
  return { errorCode: Code.UNSUPPORTED_VERSION, apiKeys: API_KEYS };
}
