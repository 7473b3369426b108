// One call by its descriptor, over each transport, with no code of the SDK's. Each resolves with the reason for
// which the call, or its first batch, was refused, or with `OK`.

import { create, fromBinary, toBinary, toJsonString } from '@bufbuild/protobuf';
import { Client, credentials, Metadata } from '@grpc/grpc-js';

const basic = (token) => `Basic ${Buffer.from(token).toString('base64')}`;

export function overGrpc(address, method, init, token): Promise<string> {
  const client = new Client(address, credentials.createInsecure(), { 'grpc.enable_http_proxy': 0 });
  const metadata = Metadata.fromHttp2Headers(token === undefined ? {} : { authorization: basic(token) });
  const stream = client.makeBidiStreamRequest(
    `/${method.parent.typeName}/${method.name}`,
    (request) => Buffer.from(toBinary(method.input, create(method.input, request))),
    (bytes) => fromBinary(method.output, bytes),
    metadata,
  );

  stream.write(init);

  if (method.methodKind !== 'bidi_streaming') {
    stream.end();
  }

  return new Promise<string>((resolve) => {
    stream.on('error', (error) => resolve(String(error.metadata.get('towpath-reason')[0] ?? error.message)));
    stream.on('data', ({ results }) => resolve(results?.[0]?.result.value.reason ?? 'OK'));
  }).finally(() => {
    stream.cancel();
    client.close();
  });
}

/** Connect, as JSON or binary. */
export async function overHttp(address, method, init, token, encoding): Promise<string> {
  const request = create(method.input, init);
  const message = Buffer.from(
    encoding === 'json' ? toJsonString(method.input, request) : toBinary(method.input, request),
  );
  const isStream = method.methodKind !== 'unary';
  const envelope = Buffer.alloc(5);

  envelope.writeUInt32BE(message.length, 1);

  const response = await post(`http://${address}/${method.parent.typeName}/${method.name}`, token, {
    type: `application/${isStream ? 'connect+' : ''}${encoding}`,
    body: isStream ? Buffer.concat([envelope, message]) : message,
  });

  return reasonOf(response, isStream);
}

export async function overPlainPost(address, topic, token): Promise<string> {
  return reasonOf(
    await post(`http://${address}/v1/topics/${topic}/messages`, token, { type: 'text/plain', body: 'v' }),
    false,
  );
}

function post(url, token, { type, body }) {
  return fetch(url, {
    method: 'POST',
    body,
    headers: { 'content-type': type, ...(token !== undefined && { authorization: basic(token) }) },
  });
}

async function reasonOf(response, isStream) {
  const text = await response.text();

  if (isStream && response.ok) {
    return /"towpath-reason":\["(\w+)"/.exec(text)?.[1] ?? 'OK';
  }

  return response.ok ? 'OK' : (response.headers.get('towpath-reason') ?? text);
}
