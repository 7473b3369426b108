// The overview for a user who does not manage the cluster: whether it has a quorum, their topics and their grants.

import type { VNode } from 'preact';
import type { Grant } from '../../gen/towpath/v1/access_pb.js';
import type { Topic } from '../../gen/towpath/v1/admin_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { RightBadges } from '../topics/rights.js';
import { Button } from '../ui/button.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Card, Notice, Page, StaleNotice } from '../ui/page.js';
import { type Column, Table } from '../ui/table.js';
import { VisibleText } from '../ui/visible-text.js';

const SHOWN_TOPICS = 10;
const SHOWN_GRANTS = 100;

const GRANT_COLUMNS: readonly Column<Grant>[] = [
  { title: 'On and below', cell: ({ topic }) => <code>{topic}</code> },
  { title: 'Through the role', cell: ({ grantee }) => grantee?.kind.value },
  { title: 'You may', kind: 'wrap', cell: ({ rights }) => <RightBadges rights={rights} /> },
];

export function OwnOverview(): VNode {
  const caller = useCaller();
  const data = useData((signal) => api.admin.listTopics({ pageSize: SHOWN_TOPICS }, { signal }), []);
  const topicColumns: Column<Topic>[] = [
    { title: 'Topic', cell: ({ name }) => <a href={links.topic(name)}>{name}</a> },
    {
      title: 'Description',
      kind: 'fill',
      cell: ({ settings }) => <VisibleText text={settings?.description ?? ''} />,
    },
    { title: 'You may', kind: 'wrap', cell: ({ name }) => <RightBadges rights={caller.rightsOn(name)} /> },
  ];

  return (
    <Page
      title="Overview"
      description="Your topics and grants. Nodes and throughput are shown to those who manage the whole tree."
    >
      <Loaded data={data}>
        {({ topics, stale }) => (
          <>
            {stale ? <StaleNotice /> : <Notice tone="good">The cluster has a quorum.</Notice>}
            <Card
              flush
              title="Your topics"
              actions={
                <Button small href="/topics">
                  See all
                </Button>
              }
            >
              <Table
                label="Your topics"
                columns={topicColumns}
                rows={topics}
                keyOf={({ id }) => id}
                empty={
                  <Empty icon="tree" title="No topics for you yet">
                    Ask an admin for a role with a grant on one.
                  </Empty>
                }
              />
            </Card>
          </>
        )}
      </Loaded>
      {caller.grants.length > 0 && (
        <Card
          flush
          title="Your grants"
          description="Of each role's grants, the nearest above a topic counts."
        >
          <Table
            label="Your grants"
            columns={GRANT_COLUMNS}
            rows={caller.grants.slice(0, SHOWN_GRANTS)}
            keyOf={({ topic, grantee }) => `${topic} ${grantee?.kind.value}`}
          />
        </Card>
      )}
    </Page>
  );
}
