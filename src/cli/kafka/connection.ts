// A client's connection to one of the source's brokers. It speaks by the declarations that the node itself serves from.

import { isIP, connect as connectPlainly, type Socket } from 'node:net';
import { connect as connectSecurely } from 'node:tls';
import { parseAddress } from '../../base/address.js';
import { Deferred } from '../../base/deferred.js';
import { messageOf, toSafeJson, TowpathError } from '../../base/error.js';
import { Queue } from '../../base/queue.js';
import { MIB } from '../../base/units.js';
import type { Api } from '../../kafka/api.js';
import { API_VERSIONS } from '../../kafka/apis.js';
import { Reader, Writer } from '../../kafka/codec/bytes.js';
import { int16, int32, nullableString } from '../../kafka/codec/types.js';
import { Code } from '../../kafka/errors.js';
import { FETCH } from '../../kafka/requests/fetch.js';
import { SASL_AUTHENTICATE, SASL_HANDSHAKE } from '../../kafka/requests/sasl.js';
import type { Properties } from './properties.js';
import { type Credentials, signIn } from './sasl.js';

const LENGTH_BYTES = 4;
const MAX_RESPONSE_BYTES = 128 * MIB;

/** Of Kafka 2.1, which is the first to have all that an import needs. */
const LEAST_FETCH_VERSION = 10;

export type Request<Asked, Answer> = Api<unknown, unknown, Asked, Answer>;

export class Connection {
  /** Why it has ended. */
  failure: TowpathError | undefined;

  private readonly socket: Socket;
  private readonly unanswered = new Queue<Deferred<Buffer>>();
  private readonly ready: Promise<void>;
  private versions = new Map<number, { readonly minVersion: number; readonly maxVersion: number }>();
  private sentCount = 0;

  /** Of the next response: first its length, and then the rest. */
  private part = { bytes: Buffer.alloc(LENGTH_BYTES), filled: 0, isLength: true };

  constructor(
    private readonly address: string,
    private readonly properties: Properties,
    timeoutMs: number,
  ) {
    const { host, port } = parseAddress(address);
    const { tls } = properties;

    this.socket = tls
      ? connectSecurely({ ...tls, host, port, servername: isIP(host) ? undefined : host })
      : connectPlainly({ host, port });
    this.socket
      .setNoDelay()
      .setTimeout(timeoutMs, () => this.end('it has been silent for too long'))
      .on('data', (chunk: Buffer) => this.receive(chunk))
      .on('error', (error: NodeJS.ErrnoException) => this.end(messageOf(error).trim() || String(error.code)))
      .on('close', () => this.end('it closed the connection'));
    this.ready = this.open();
    this.ready.catch((error: TowpathError) => this.close(error));
  }

  /** In the latest version that both sides know. */
  async call<Asked, Answer>(api: Request<Asked, Answer>, request: NoInfer<Asked>): Promise<Answer> {
    await this.ready;

    return this.exchange(api, request);
  }

  close(failure: TowpathError): void {
    this.failure ??= failure;
    this.socket.destroy();
    this.unanswered.drain().forEach((answer) => answer.reject(this.failure));
  }

  private end(cause: string): void {
    const suspects = this.properties.tls ? 'security.protocol and the ssl properties' : 'security.protocol';

    this.close(
      new TowpathError(
        'UNAVAILABLE',
        `Cannot use the source's broker ${this.address}: ${cause}. Check that it is up, and ${suspects}.`,
      ),
    );
  }

  private async open(): Promise<void> {
    const { apiKeys } = await this.exchange(API_VERSIONS, {}, 0);

    this.versions = new Map(apiKeys.map((range) => [range.apiKey, range]));

    if (this.versionOf(FETCH) < LEAST_FETCH_VERSION) {
      throw this.unsupported(FETCH);
    }

    if (this.properties.sasl !== undefined) {
      await this.signIn(this.properties.sasl);
    }
  }

  private async signIn(credentials: Credentials): Promise<void> {
    const { mechanism } = credentials;
    const refused = (cause: string): TowpathError =>
      new TowpathError(
        'UNAUTHENTICATED',
        `The source's broker ${this.address} refused the sign-in: ${cause}.`,
      );
    const { errorCode, mechanisms } = await this.exchange(SASL_HANDSHAKE, { mechanism });

    if (errorCode !== Code.NONE) {
      throw refused(`it offers ${toSafeJson(mechanisms)}. Check sasl.mechanism and security.protocol`);
    }

    // The broker's own words are left out, since they may repeat what it was sent.
    await signIn(credentials, async (token) => {
      const answer = await this.exchange(SASL_AUTHENTICATE, { authBytes: Buffer.from(token) });

      if (answer.errorCode !== Code.NONE) {
        throw refused(
          `it does not take these credentials for ${mechanism}. Check sasl.username and sasl.password, and its quota of connections`,
        );
      }

      return answer.authBytes.toString();
    });
  }

  private versionOf(api: Api): number {
    const { minVersion = 0, maxVersion = -1 } = this.versions.get(api.key) ?? {};
    const version = Math.min(maxVersion, api.versions[1]);

    if (version < Math.max(minVersion, api.versions[0])) {
      throw this.unsupported(api);
    }

    return version;
  }

  private unsupported({ name }: Api): TowpathError {
    return new TowpathError(
      'INVALID_ARGUMENT',
      `The source's broker ${this.address} has no version of ${name} that an import can use. Give a broker of Kafka 2.1 or later.`,
    );
  }

  private async exchange<Asked, Answer>(
    api: Request<Asked, Answer>,
    request: Asked,
    version = this.versionOf(api),
  ): Promise<Answer> {
    const dialect = { version, isFlexible: version >= api.flexibleSince };
    const correlationId = (this.sentCount = (this.sentCount + 1) % 2 ** 31);
    const answer = new Deferred<Buffer>();
    const writer = new Writer();

    if (this.failure !== undefined) {
      throw this.failure;
    }

    writer.reserve(LENGTH_BYTES);
    int16.write(writer, api.key);
    int16.write(writer, version);
    int32.write(writer, correlationId);
    nullableString.write(writer, this.properties.clientId);
    Object.assign(writer, dialect).noTaggedFields();
    api.request.write(writer, request);

    const frame = writer.finish();

    frame.writeInt32BE(frame.length - LENGTH_BYTES);
    this.unanswered.push(answer);
    this.socket.write(frame);

    const reader = Object.assign(new Reader(await answer.promise, MAX_RESPONSE_BYTES / 16), dialect);

    try {
      if (int32.read(reader) === correlationId) {
        reader.skipTaggedFields();

        return api.response.read(reader);
      }

      this.end('it answered another request');
    } catch (error) {
      this.end(`its answer to ${api.name} cannot be read (${messageOf(error)})`);
    }

    throw this.failure;
  }

  private receive(chunk: Buffer): void {
    for (let position = 0; position < chunk.length && this.failure === undefined;) {
      const { part } = this;
      const count = chunk.copy(part.bytes, part.filled, position);

      position += count;
      part.filled += count;

      if (part.filled === part.bytes.length) {
        this.takePart();
      }
    }
  }

  private takePart(): void {
    const { bytes, isLength } = this.part;
    const nextLength = isLength ? bytes.readInt32BE() : LENGTH_BYTES;

    if (nextLength < LENGTH_BYTES || nextLength > MAX_RESPONSE_BYTES) {
      return this.end("its answer is not in Kafka's protocol");
    }

    this.part = { bytes: Buffer.allocUnsafe(nextLength), filled: 0, isLength: !isLength };

    if (!isLength) {
      this.unanswered.shift()?.resolve(bytes);
    }
  }
}
