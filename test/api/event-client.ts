// A reader of server-sent events that shows all of a stream: its messages, its bare ids and its comments.

import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';

/** An event is its fields by name, with a comment under `comment`. A refusal has a `body` instead. */
export async function openStream(t, address, path, headers = {}) {
  const outgoing = request(`http://${address}`, {
    path,
    agent: false,
    headers: { accept: 'text/event-stream', ...headers },
  });
  const [response] = await once(outgoing.end(), 'response');
  const events = eventsOf(response);
  const stream = {
    status: response.statusCode,
    headers: response.headers,
    body: response.statusCode === 200 ? undefined : JSON.parse(await text(response)),
    close: () => outgoing.destroy(),

    /** Nothing once the stream has ended in good order. */
    next: async () => (await events.next()).value,

    async messages(count) {
      const found = [];

      while (found.length < count) {
        const { data, id } = await stream.next();

        if (data !== undefined) {
          found.push({ ...JSON.parse(data), line: data, eventId: id });
        }
      }

      return found;
    },
  };

  t.teardown(stream.close);

  return stream;
}

async function* eventsOf(response) {
  let parts = [];
  let fields = {};

  for await (const chunk of response.setEncoding('utf8')) {
    const lines = chunk.split('\n');
    const rest = lines.pop();

    for (const end of lines) {
      const line = parts.join('') + end;
      const colon = line.indexOf(': ');

      parts = [];

      if (line === '') {
        yield fields;
        fields = {};
      } else {
        fields[line.slice(0, colon) || 'comment'] = line.slice(colon + 2);
      }
    }

    parts.push(rest);
  }
}
