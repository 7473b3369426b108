// What is wrong now, and what could be. One cause can give a thousand of either, so they are grouped by kind, the
// gravest first.

import type { VNode } from 'preact';
import { isReserved } from '../../base/topic-name.js';
import type { GetClusterResponse, Problem } from '../../gen/towpath/v1/cluster_pb.js';
import { formatCount } from '../data/format.js';
import { links } from '../shell/links.js';
import { Badge, Card, Notice, type Tone } from '../ui/page.js';

const SHOWN_OF_A_KIND = 3;

/** The most that the broker lists, and the most warnings too. */
const MAX_PROBLEMS = 1000;

interface Kind {
  readonly title: string;
  readonly tone: Tone;
  readonly advice?: string;
}

const KINDS: Readonly<Record<string, Kind>> = {
  NODE_DOWN: { title: 'Node down', tone: 'bad', advice: 'Start the node, or check the network to it.' },
  DISK_FULL: {
    title: 'Disk full',
    tone: 'bad',
    advice: "Free some space, or shorten a topic's retention time.",
  },
  NO_LEADER: { title: 'No leader', tone: 'bad', advice: 'Writes fail until most of the replicas are up.' },
  REPLICA_FAILED: { title: 'Replica failed', tone: 'bad', advice: "See the node's log, and check its disk." },
  CLOCK_SKEWED: { title: 'Clock wrong', tone: 'bad' },
  CLOCK_JUMPED: { title: 'Clock jumped', tone: 'bad' },
  AUDIT_FAILING: { title: 'Audit log failing', tone: 'bad' },
  REPLICA_SUSPECT: { title: 'Replica suspect', tone: 'warn' },
  REPLICA_BEHIND: { title: 'Replica behind', tone: 'warn' },
  NODE_JOINING: { title: 'Node joining', tone: 'warn' },
  NODE_LEAVING: { title: 'Node leaving', tone: 'info' },
  REPLICA_MOVING: { title: 'Moving', tone: 'info' },
  SHARED_MACHINE: { title: 'Shared machine', tone: 'info' },
  SHARED_ZONE: { title: 'Shared zone', tone: 'info' },
};

function lineOf({ message, topic }: Problem): VNode {
  return (
    <li>
      {message} {topic !== undefined && !isReserved(topic) && <a href={links.topic(topic)}>Open the topic</a>}
    </li>
  );
}

function ProblemGroup({ kind, problems }: { kind: string; problems: readonly Problem[] }): VNode {
  const { title, tone, advice } = KINDS[kind] ?? { title: kind, tone: 'warn' };
  const rest = problems.slice(SHOWN_OF_A_KIND);

  return (
    <div class="problem-group">
      <div>
        <Badge tone={tone}>
          {title}
          {problems.length > 1 && ` × ${formatCount(problems.length)}`}
        </Badge>
      </div>
      <div>
        <ul>{problems.slice(0, SHOWN_OF_A_KIND).map(lineOf)}</ul>
        {rest.length > 0 && (
          <details>
            <summary>{formatCount(rest.length)} more</summary>
            <ul>{rest.map(lineOf)}</ul>
          </details>
        )}
        {advice && <p class="muted">{advice}</p>}
      </div>
    </div>
  );
}

function ProblemGroups({ problems }: { problems: readonly Problem[] }): VNode {
  const present = new Set(problems.map(({ kind }) => kind));
  const kinds = [...new Set([...Object.keys(KINDS), ...present])].filter((kind) => present.has(kind));

  return (
    <>
      {kinds.map((kind) => (
        <ProblemGroup key={kind} kind={kind} problems={problems.filter((problem) => problem.kind === kind)} />
      ))}
    </>
  );
}

export function Warnings({ cluster: { warnings } }: { cluster: GetClusterResponse }): VNode | null {
  const bound = warnings.length >= MAX_PROBLEMS ? ` These are the first ${formatCount(MAX_PROBLEMS)}.` : '';

  return warnings.length === 0 ? null : (
    <Card
      flush
      title="Warnings"
      description={`They do no harm now, but would if a zone or a machine failed.${bound}`}
    >
      <ProblemGroups problems={warnings} />
    </Card>
  );
}

export function Problems({
  cluster: { problems, nodes, metadataLeader },
}: {
  cluster: GetClusterResponse;
}): VNode {
  if (problems.length === 0) {
    return (
      <Notice tone="good">
        <strong>The cluster is healthy.</strong> Every node is up, every partition has a leader, and every
        replica is caught up.
      </Notice>
    );
  }

  return (
    <>
      {metadataLeader === undefined && (
        <Notice tone="bad">
          <strong>The cluster has no quorum.</strong> This node reaches {nodes.filter(({ up }) => up).length}{' '}
          of {nodes.length} nodes, itself included. Nothing can be created or changed until most of them agree
          on a leader.
        </Notice>
      )}
      <Card
        flush
        title="What is wrong now"
        description={problems.length >= MAX_PROBLEMS && `The first ${formatCount(MAX_PROBLEMS)} problems.`}
      >
        <ProblemGroups problems={problems} />
      </Card>
    </>
  );
}
