// The channel in memory, with the SDK's callback form of a stream on top of its duplex.

import { MemoryChannel } from './memory-transport.js';

export class PipelinedChannel extends MemoryChannel {
  pipeline(method, signal, listener) {
    const { send, responses } = this.duplex(method, signal);

    async function receive() {
      for await (const response of responses) {
        listener.onResponse(response);
      }
    }

    receive().then(
      () => listener.onEnd(),
      (error) => listener.onEnd(error),
    );

    return (request) => void send(request);
  }
}
