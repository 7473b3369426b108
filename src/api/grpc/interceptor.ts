// Puts a `GrpcStream` between grpc-js and the handler of every call on the port.

import {
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
  type ServerInterceptor,
  type ServerMethodDefinition,
} from '@grpc/grpc-js';
import { TowpathError } from '../../base/error.js';
import type { Method } from '../../protocol/methods.js';
import { undecodable } from '../dispatch.js';
import { type BaseCall, GrpcStream, type Status, statusOf } from './stream.js';
import type { Traffic } from '../traffic/traffic.js';

type Listener = Parameters<ServerInterceptingCallInterface['start']>[0];

/** Hands its stream to a handler of `GrpcCalls`, as the call's one request. */
class BrokerCall extends ServerInterceptingCall {
  protected listener: Listener | undefined;
  private isHandedOver = false;

  constructor(
    private readonly base: BaseCall,
    protected readonly stream: GrpcStream,
  ) {
    super(base);
  }

  override start(listener: Listener): void {
    this.listener = listener;
    this.base.start({
      ...listener,
      onCancel: () => {
        this.stream.close();
        listener.onCancel();
      },
    });
  }

  override startRead(): void {
    if (this.isHandedOver) {
      this.listener?.onReceiveHalfClose();
    } else {
      this.isHandedOver = true;
      this.listener?.onReceiveMessage(this.stream);
    }
  }
}

/** For health and reflection, whose handlers come from libraries. */
class LibraryCall extends BrokerCall {
  constructor(
    base: BaseCall,
    stream: GrpcStream,
    private readonly method: ServerMethodDefinition<unknown, unknown>,
  ) {
    super(base, stream);
  }

  override startRead(): void {
    this.readNext().catch((error: unknown) => this.stream.finish(statusOf(TowpathError.from(error))));
  }

  override sendMessage(message: unknown, callback: () => void): void {
    void this.stream.send(this.method.responseSerialize(message)).then(callback);
  }

  override sendStatus(result: Status): void {
    void this.stream.finish(result);
  }

  /** Their handlers answer without waiting, so a client that takes no responses must not be read. */
  private async readNext(): Promise<void> {
    await this.stream.whenSent();

    const { done, value } = await this.stream.read((bytes) => this.decode(bytes));

    if (done) {
      this.listener?.onReceiveHalfClose();
    } else {
      this.listener?.onReceiveMessage(value);
    }
  }

  private decode(bytes: Buffer): unknown {
    try {
      return this.method.requestDeserialize(bytes);
    } catch (error) {
      throw undecodable(error);
    }
  }
}

/** `methods` are the broker's, by path. */
export function interceptorOf(
  traffic: Traffic,
  methods: ReadonlyMap<string, Method<unknown, unknown>>,
): ServerInterceptor {
  return (definition, call) => {
    const base = call as BaseCall;
    const method = methods.get(definition.path);
    const stream = new GrpcStream(traffic, base, method);

    return method ? new BrokerCall(base, stream) : new LibraryCall(base, stream, definition);
  };
}
