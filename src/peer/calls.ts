// Calls from one node to another. Those about one group start in the order made, as do those about none. They end with their link.
//
//   call    = u32 id, u8 name length, name, request
//   reply   = u32 id, u8 0 and the response, or 1 and a towpath.v1.Error
//   cancel  = u32 id

import {
  create,
  type DescMessage,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from '@bufbuild/protobuf';
import { present } from '../base/assert.js';
import { Deferred } from '../base/deferred.js';
import { TowpathError } from '../base/error.js';
import { errorFromWire, errorToWire } from '../base/error-codec.js';
import type { NodeId } from '../base/ids.js';
import { onAbort, sharedAbortController, throwIfAborted } from '../base/wait.js';
import { PeerService } from '../gen/towpath/internal/v1/peer_pb.js';
import { ErrorSchema } from '../gen/towpath/v1/error_pb.js';
import { FrameType, ProtocolError } from './frames.js';
import type { Link } from './link.js';
import type { Mesh } from './mesh.js';

type Methods = typeof PeerService.method;

export type CallName = keyof Methods;
export type RequestOf<Name extends CallName> = MessageShape<Methods[Name]['input']>;
export type RequestInitOf<Name extends CallName> = MessageInitShape<Methods[Name]['input']>;
export type ResponseOf<Name extends CallName> = MessageShape<Methods[Name]['output']>;

export type CallHandlers = {
  readonly [Name in CallName]: (
    request: RequestOf<Name>,
    signal: AbortSignal,
  ) => Promise<MessageInitShape<Methods[Name]['output']>>;
};

type AnyMessage = MessageShape<DescMessage>;

/** The calls under way on one link. */
interface Traffic {
  readonly outgoing: Map<number, Deferred<Buffer>>;
  readonly incoming: Map<number, AbortController>;
}

const CALLER_LEFT = new TowpathError('CANCELLED', 'The node that forwarded the call no longer waits for it.');

function header(id: number, ...bytes: number[]): Buffer {
  const encoded = Buffer.from([0, 0, 0, 0, ...bytes]);

  encoded.writeUInt32LE(id, 0);

  return encoded;
}

/** A call, its cancellation and its reply share a flow. */
function flowOf(request: AnyMessage): string {
  const { group, window } = request as { group?: bigint; window?: { group: bigint } };

  return `calls ${group ?? window?.group ?? 'of no group'}`;
}

export class PeerCalls {
  private readonly traffic = new Map<Link, Traffic>();
  private handlers: CallHandlers | undefined;
  private lastId = 0;

  constructor(
    private readonly nodeId: NodeId,
    private readonly mesh: Mesh,
  ) {
    mesh.listen({
      frame: (link, type, body) => this.receive(link, type, body),
      disconnected: (link) => this.abandon(link),
    });
  }

  serve(handlers: CallHandlers): void {
    this.handlers = handlers;
  }

  /** A call to this node itself goes straight to its handler. */
  async call<Name extends CallName>(
    node: NodeId,
    name: Name,
    init: RequestInitOf<Name>,
    signal?: AbortSignal,
  ): Promise<ResponseOf<Name>> {
    const { input, output }: { input: DescMessage; output: DescMessage } = PeerService.method[name];
    const request = create(input, init);

    throwIfAborted(signal);

    const response =
      node === this.nodeId
        ? await this.handle(name, request, signal ?? sharedAbortController().signal)
        : fromBinary(output, await this.send(node, name, flowOf(request), toBinary(input, request), signal));

    return response as ResponseOf<Name>;
  }

  private async handle(name: CallName, request: AnyMessage, signal: AbortSignal): Promise<AnyMessage> {
    const handler = present(this.handlers, 'calls are served before the mesh starts')[name];
    const output: DescMessage = PeerService.method[name].output;

    return create(output, await handler(request as never, signal));
  }

  private send(
    node: NodeId,
    name: CallName,
    flow: string,
    request: Uint8Array,
    signal: AbortSignal | undefined,
  ): Promise<Buffer> {
    const link = this.mesh.linkTo(node);

    if (link === undefined) {
      throw new TowpathError(
        'UNAVAILABLE',
        `Node ${this.nodeId} cannot reach node ${node}. Check that it is up.`,
      );
    }

    if (!link.hasRoomFor(flow, request.length)) {
      throw new TowpathError(
        'BUSY',
        `Node ${node} is not keeping up with node ${this.nodeId}. Check its disk.`,
      );
    }

    const { outgoing } = this.trafficOf(link);
    const id = (this.lastId = (this.lastId + 1) % 2 ** 32);
    const reply = new Deferred<Buffer>();
    const stopListening = onAbort(signal, (reason) => {
      link.sendBulk(flow, FrameType.cancel, [header(id)]);
      reply.reject(reason.withOutcome('unknown'));
    });

    outgoing.set(id, reply);
    link.sendBulk(flow, FrameType.call, [header(id, name.length, ...Buffer.from(name)), request]);

    return reply.promise.finally(() => {
      stopListening();
      outgoing.delete(id);
    });
  }

  private receive(link: Link, type: number, body: Buffer): void {
    if (type === FrameType.call) {
      const nameEnd = 5 + body.readUInt8(4);
      const name = body.toString('latin1', 5, nameEnd);

      if (!Object.hasOwn(PeerService.method, name)) {
        throw new ProtocolError(`there is no call named ${name}`);
      }

      const input: DescMessage = PeerService.method[name as CallName].input;

      void this.answer(
        link,
        body.readUInt32LE(0),
        name as CallName,
        fromBinary(input, body.subarray(nameEnd)),
      );
    } else if (type === FrameType.reply) {
      const reply = this.trafficOf(link).outgoing.get(body.readUInt32LE(0));

      if (body.readUInt8(4) === 0) {
        reply?.resolve(body.subarray(5));
      } else {
        reply?.reject(errorFromWire(fromBinary(ErrorSchema, body.subarray(5))));
      }
    } else if (type === FrameType.cancel) {
      this.trafficOf(link).incoming.get(body.readUInt32LE(0))?.abort(CALLER_LEFT);
    }
  }

  private async answer(link: Link, id: number, name: CallName, request: AnyMessage): Promise<void> {
    const { incoming } = this.trafficOf(link);
    const output: DescMessage = PeerService.method[name].output;
    const flow = flowOf(request);
    const controller = sharedAbortController();

    incoming.set(id, controller);

    try {
      const response = await this.handle(name, request, controller.signal);

      link.sendBulk(flow, FrameType.reply, [header(id, 0), toBinary(output, response)]);
    } catch (error) {
      link.sendBulk(flow, FrameType.reply, [
        header(id, 1),
        toBinary(ErrorSchema, errorToWire(TowpathError.from(error))),
      ]);
    } finally {
      incoming.delete(id);
    }
  }

  private abandon(link: Link): void {
    const { outgoing, incoming } = this.trafficOf(link);
    const lost = new TowpathError(
      'UNAVAILABLE',
      `Node ${this.nodeId} lost its connection to node ${link.peer}.`,
      {
        outcome: 'unknown',
      },
    );

    this.traffic.delete(link);
    outgoing.forEach((reply) => reply.reject(lost));
    incoming.forEach((controller) => controller.abort(CALLER_LEFT));
  }

  private trafficOf(link: Link): Traffic {
    const traffic = this.traffic.get(link) ?? { outgoing: new Map(), incoming: new Map() };

    this.traffic.set(link, traffic);

    return traffic;
  }
}
