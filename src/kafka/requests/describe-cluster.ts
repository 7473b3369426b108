// DescribeCluster: the nodes, as in Metadata. Version 1 can ask for the controllers' own ports, of which there are none.

import { defineApi } from '../api.js';
import * as t from '../codec/types.js';
import { errorOf, Failure } from '../errors.js';
import { brokersFor, controllerOf } from '../nodes.js';
import { clusterOperations } from '../operations.js';

const BROKER_ENDPOINTS = 1;

export const DESCRIBE_CLUSTER = defineApi({
  name: 'DescribeCluster',
  key: 60,
  versions: [0, 1],
  flexibleSince: 0,
  request: t.struct({
    includeClusterAuthorizedOperations: t.bool,
    endpointType: t.since(1, t.orElse(t.int8, BROKER_ENDPOINTS)),
  }),
  response: t.struct({
    throttleTimeMs: t.int32,
    errorCode: t.int16,
    errorMessage: t.nullableString,
    endpointType: t.since(1, t.orElse(t.int8, BROKER_ENDPOINTS)),
    clusterId: t.string,
    controllerId: t.int32OrNone,
    brokers: t.rows({ nodeId: t.int32, host: t.string, port: t.int32, rack: t.nullableString }),
    clusterAuthorizedOperations: t.operations,
  }),

  serve: (parts, { endpointType, includeClusterAuthorizedOperations: isAsked }, { client, caller }) =>
    endpointType === BROKER_ENDPOINTS
      ? {
          clusterId: parts.metadata.state.clusterId,
          controllerId: controllerOf(parts),
          brokers: brokersFor(parts, client),
          clusterAuthorizedOperations: isAsked ? clusterOperations(caller.permit) : undefined,
        }
      : errorOf(new Failure('INVALID_REQUEST', 'There are no controllers apart from the brokers.')),
});
