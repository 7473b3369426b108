// The start of Kafka's requests and responses, which is all that a connection looks at. Numbers are big-endian.
//
//   request  = size 4  API key 2  version 2  correlation id 4  client id  body
//   response = size 4  correlation id 4  body

export const SIZE_BYTES = 4;
export const REQUEST_ID_POSITION = 8;
export const CLIENT_ID_POSITION = 12;
export const RESPONSE_ID_POSITION = 4;
export const RESPONSE_BODY_POSITION = 8;

/** The length of the whole request or response that starts here. */
export function messageLength(bytes: Buffer, start: number): number {
  return SIZE_BYTES + bytes.readInt32BE(start);
}
