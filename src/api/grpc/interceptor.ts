// Puts a `GrpcStream` between grpc-js and the handler of every call on the port.

import {
  ServerInterceptingCall,
  type ServerInterceptingCallInterface,
  type ServerInterceptor,
  type ServerMethodDefinition,
} from '@grpc/grpc-js';
import { type Operation, undecodable } from '../dispatch.js';
import type { Traffic } from '../traffic/traffic.js';
import type { GrpcCalls } from './calls.js';
import { type BaseCall, GrpcStream, type Status } from './stream.js';

type Listener = Parameters<ServerInterceptingCallInterface['start']>[0];

function ignore(): void {}

/** Goes straight to `GrpcCalls`. The listener of grpc-js never hears of it, and so makes no stream objects of its own. */
class BrokerCall extends ServerInterceptingCall {
  constructor(
    private readonly base: BaseCall,
    private readonly stream: GrpcStream,
    private readonly calls: GrpcCalls,
    private readonly operation: Operation,
  ) {
    super(base);
  }

  override start(): void {
    this.base.start({
      onReceiveMetadata: (metadata) => this.calls.serve(this.operation, this.stream, metadata),
      onReceiveMessage: ignore,
      onReceiveHalfClose: ignore,
      onCancel: () => this.stream.close(),
    });
  }
}

/** For health and reflection, whose handlers come from libraries. */
class LibraryCall extends ServerInterceptingCall {
  private readonly requests: AsyncIterator<unknown>;
  private listener: Listener | undefined;
  private lastSent: Promise<void> | undefined;

  constructor(
    private readonly base: BaseCall,
    private readonly stream: GrpcStream,
    private readonly method: ServerMethodDefinition<unknown, unknown>,
  ) {
    super(base);
    this.requests = stream.requests.iterate((bytes) => this.decode(bytes));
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
    this.readNext().catch((error: unknown) => this.stream.fail(error));
  }

  override sendMessage(message: unknown, callback: () => void): void {
    this.lastSent = this.stream.sendAndWait(this.method.responseSerialize(message));
    void this.lastSent.then(callback);
  }

  override sendStatus(result: Status): void {
    this.stream.finish(result);
  }

  /** Their handlers answer without waiting, so a client that takes no responses must not be read. */
  private async readNext(): Promise<void> {
    await this.lastSent;

    const { done, value } = await this.requests.next();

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

export function interceptorOf(
  traffic: Traffic,
  calls: GrpcCalls,
  operations: readonly Operation[],
): ServerInterceptor {
  const byPath = new Map(operations.map((operation) => [operation.method.path, operation]));

  return (definition, call) => {
    const base = call as BaseCall;
    const operation = byPath.get(definition.path);
    const stream = new GrpcStream(traffic, base, operation?.method);

    return operation
      ? new BrokerCall(base, stream, calls, operation)
      : new LibraryCall(base, stream, definition);
  };
}
