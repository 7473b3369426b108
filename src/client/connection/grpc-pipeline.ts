// A gRPC stream in which each request has one response, on the call object that lies beneath grpc-js's own streams.
// Those add a Node.js Duplex and a chain of interceptors, which a small message pays for and has no use of.

import { type ChannelInterface, type Metadata, status, type StatusObject } from '@grpc/grpc-js';
import { asBuffer } from '../../base/bytes.js';
import { messageOf } from '../../base/error.js';
import { Queue } from '../../base/queue.js';
import type { Method } from '../../protocol/methods.js';
import type { LinkWatch } from './link-watch.js';

export class GrpcPipeline<Request, Response> {
  private readonly call: ReturnType<ChannelInterface['createCall']>;

  /** A call takes one message at a time, and these wait their turn. The caller's buffer bounds them. */
  private readonly unwritten = new Queue<Request>();
  private isWriting = false;
  private unansweredCount = 0;
  private hasEnded = false;

  constructor(
    channel: ChannelInterface,
    private readonly method: Method<Request, Response>,
    headers: Metadata,
    private readonly watch: LinkWatch,
    private readonly onResponse: (response: Response) => void,
    onStatus: (ending: StatusObject) => void,
  ) {
    this.call = channel.createCall(method.path, Infinity, undefined, null, undefined);
    this.call.start(headers, {
      onReceiveMetadata: () => {},
      onReceiveMessage: (bytes: Buffer) => this.receive(bytes),
      onReceiveStatus: (ending) => {
        this.hasEnded = true;
        watch.noteAnswers(this.unansweredCount);
        onStatus(ending);
      },
    });
    this.call.startRead();
  }

  write(request: Request): void {
    this.unansweredCount += 1;
    this.watch.noteRequest();

    if (this.isWriting) {
      this.unwritten.push(request);
    } else {
      this.writeNow(request);
    }
  }

  cancel(): void {
    this.call.cancelWithStatus(status.CANCELLED, 'Cancelled on client');
  }

  private writeNow(request: Request | undefined): void {
    this.isWriting = request !== undefined;

    if (request !== undefined && !this.hasEnded) {
      this.call.sendMessageWithContext(this.writeContext, asBuffer(this.method.request.encode(request)));
    }
  }

  private readonly writeContext = { callback: (): void => this.writeNow(this.unwritten.shift()) };

  private receive(bytes: Buffer): void {
    let response: Response;

    if (this.hasEnded) {
      return;
    }

    try {
      response = this.method.response.decode(bytes);
    } catch (error) {
      this.call.cancelWithStatus(status.INTERNAL, `a response could not be decoded: ${messageOf(error)}`);

      return;
    }

    this.unansweredCount -= 1;
    this.watch.noteAnswers(1);
    this.call.startRead();
    this.onResponse(response);
  }
}
