// Where clients reach a topic, from inside the network and from outside, with snippets to copy.

import type { VNode } from 'preact';
import type { Endpoint, Topic } from '../../gen/towpath/v1/admin_pb.js';
import { useCaller } from '../data/caller.js';
import { setQuery, useQuery } from '../shell/router.js';
import { CopyButton, Snippet } from '../ui/copy.js';
import { Badge, Card, None } from '../ui/page.js';
import { Table } from '../ui/table.js';
import { Segments } from '../ui/tabs.js';
import { kafkaSnippetsOf } from './kafka-snippets.js';
import { hasTls, type Reach, tagsFor } from './reach.js';
import { snippetsOf } from './snippets.js';

interface EndpointsProps {
  readonly topic: Topic;
  readonly endpoints: readonly Endpoint[];
}

function Address({ protocol, text }: { protocol: string; text: string }): VNode {
  return (
    <div class="address">
      <Badge>{protocol}</Badge>
      <code>{text}</code>
      <CopyButton text={text} what={text} />
    </div>
  );
}

function Addresses({ topic, endpoint: { address, url, tls } }: { topic: string; endpoint: Endpoint }): VNode {
  return (
    <div class="addresses">
      {address ? (
        <Address protocol={tls ? 'gRPC, TLS' : 'gRPC'} text={address} />
      ) : (
        <None>No gRPC address</None>
      )}
      {url ? (
        <Address
          protocol={url.startsWith('https:') ? 'HTTPS' : 'HTTP'}
          text={`${url}/v1/topics/${topic}/messages`}
        />
      ) : (
        <None>No HTTP address</None>
      )}
    </div>
  );
}

function Network({
  title,
  about,
  topic,
  endpoints,
}: EndpointsProps & { title: string; about: string }): VNode {
  return (
    <Card flush title={title} description={about}>
      <Table
        label={title}
        rows={endpoints}
        keyOf={({ node }) => node}
        columns={[
          {
            title: 'Node',
            cell: ({ node, down }) => (
              <>
                <strong>{node}</strong> {down && <Badge tone="bad">Down</Badge>}
              </>
            ),
          },
          {
            title: 'Addresses',
            kind: 'fill',
            cell: (endpoint) => <Addresses topic={topic.name} endpoint={endpoint} />,
          },
        ]}
        empty={
          <p class="card-body muted">
            None. Give the nodes <code>--advertise-public</code> and <code>--advertise-public-http</code>.
          </p>
        }
      />
    </Card>
  );
}

function kafkaAdviceOf(
  client: string,
  { needsToken, isPublic }: { needsToken: boolean; isPublic: boolean },
): string {
  const signIn =
    client === 'Java'
      ? "Replace APP_KEY and APP_SECRET with an application's key and secret."
      : "Set APP_KEY and APP_SECRET to an application's key and secret first.";

  return [
    "Over Kafka's protocol, which nodes that run with --no-kafka do not speak.",
    needsToken && signIn,
    isPublic && "The public addresses must lead to the nodes' --public-listen.",
  ]
    .filter(Boolean)
    .join(' ');
}

function reachOf(topic: Topic, endpoints: readonly Endpoint[], needsToken: boolean): Reach {
  const up = endpoints.filter(({ down }) => !down);

  return {
    topic: topic.name,
    endpoints: up.length > 0 ? up : endpoints,
    needsToken,
    ...tagsFor(topic.ownerRights),
  };
}

function tagAdviceOf({ publishTag, readTag }: Reach, owner: string): string | undefined {
  if (readTag !== undefined && readTag !== publishTag) {
    return `The owner, ${owner}, may publish no tag that it may read, so Read does not show what Publish sends.`;
  }

  return publishTag && `The tag is one that the grant of the owner, ${owner}, allows.`;
}

function Snippets({ topic, endpoints }: EndpointsProps): VNode {
  const { accessControl, credentialsOptional } = useCaller();
  const needsToken = accessControl || credentialsOptional;
  const hasPublic = endpoints.some((endpoint) => endpoint.public);
  const isPublic = useQuery('network') === 'public' && hasPublic;
  const reach = reachOf(
    topic,
    endpoints.filter((one) => one.public === isPublic),
    needsToken,
  );
  const ofKafka = kafkaSnippetsOf(reach);
  const all = new Map([...snippetsOf(reach), ...ofKafka]);
  const asked = useQuery('client');
  const client = all.has(asked) ? asked : ([...all.keys()][0] ?? '');
  const advice = [
    ofKafka.has(client)
      ? kafkaAdviceOf(client, { needsToken, isPublic })
      : needsToken && "Set TOWPATH_TOKEN to an application's token first.",
    hasTls(reach) && "Put the certificate of the nodes' CA in ca.pem.",
    tagAdviceOf(reach, topic.application),
  ]
    .filter(Boolean)
    .join(' ');
  const actions = (
    <>
      {hasPublic && (
        <Segments
          label="Network"
          options={{ internal: 'Internal', public: 'Public' }}
          value={isPublic ? 'public' : 'internal'}
          onChange={(network) => setQuery({ network })}
        />
      )}
      <Segments<string>
        label="Client"
        options={Object.fromEntries([...all.keys()].map((name) => [name, name]))}
        value={client}
        onChange={(next) => setQuery({ client: next })}
      />
    </>
  );

  return (
    <Card title="Snippets" description={advice} actions={actions}>
      <div class="stack">
        {Object.entries(all.get(client) ?? {}).map(([purpose, text]) => (
          <div key={purpose} class="field">
            <span class="label">{purpose}</span>
            <Snippet text={text} what={`the snippet to ${purpose.toLowerCase()}`} />
          </div>
        ))}
      </div>
    </Card>
  );
}

export function Endpoints({ topic, endpoints }: EndpointsProps): VNode {
  return (
    <>
      <Network
        title="Internal endpoints"
        about="For clients in the cluster's network. Any node takes any call. Kafka's clients use the gRPC address."
        topic={topic}
        endpoints={endpoints.filter((endpoint) => !endpoint.public)}
      />
      <Network
        title="Public endpoints"
        about="For clients outside it."
        topic={topic}
        endpoints={endpoints.filter((endpoint) => endpoint.public)}
      />
      <Snippets topic={topic} endpoints={endpoints} />
    </>
  );
}
