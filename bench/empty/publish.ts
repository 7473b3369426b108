// Towpath's unary Publish with its messages left as bytes, so that neither end pays for a codec.

import type { MethodDefinition } from '@grpc/grpc-js';

export const PUBLISH: MethodDefinition<Buffer, Buffer> = {
  path: '/towpath.v1.BrokerService/Publish',
  requestStream: false,
  responseStream: false,
  requestSerialize: (bytes) => bytes,
  requestDeserialize: (bytes) => bytes,
  responseSerialize: (bytes) => bytes,
  responseDeserialize: (bytes) => bytes,
};
