// One application: its key and secret, its quota, its grants, and the topics that it owns.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Application } from '../../gen/towpath/v1/access_pb.js';
import type { Topic } from '../../gen/towpath/v1/admin_pb.js';
import { api, listAll } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { QuotaCard } from '../quotas/quota-card.js';
import { DEFAULT_APPLICATION } from '../quotas/quota.js';
import { links } from '../shell/links.js';
import { Button } from '../ui/button.js';
import { CopyButton } from '../ui/copy.js';
import { Empty, Loaded } from '../ui/loaded.js';
import { Card, Facts, None, Page, Time } from '../ui/page.js';
import { Pager, usePageOf } from '../ui/pager.js';
import { RotateDialog, type Rotation } from '../ui/rotate-dialog.js';
import type { Secrets } from '../ui/secret-dialog.js';
import { type Column, Table } from '../ui/table.js';
import { VisibleText } from '../ui/visible-text.js';
import { secretsOf, TOKEN_ADVICE } from './application-list.js';
import { GrantsCard } from './grants-card.js';
import { ClosedPage, Created, DeleteButton } from './principals.js';
import { UnenforcedNotice } from './unenforced.js';

const PAGE_SIZE = 25;

const TOPIC_COLUMNS: readonly Column<Topic>[] = [
  { title: 'Name', cell: ({ name }) => <a href={links.topic(name)}>{name}</a> },
  {
    title: 'Description',
    kind: 'fill',
    cell: ({ settings }) =>
      settings?.description && (
        <span class="muted">
          <VisibleText text={settings.description} />
        </span>
      ),
  },
];

/** Topics cannot be listed by their owner, so this reads them all, and again only when the count changes. */
async function loadTopics({ name, topicCount }: Application, signal: AbortSignal): Promise<Topic[]> {
  return topicCount === 0
    ? []
    : listAll(
        (pageToken) => api.admin.listTopics({ pageSize: 500, pageToken }, { signal }),
        (page) => page.topics.filter(({ application }) => application === name),
      );
}

function OwnedTopics({ application }: { application: Application }): VNode {
  const { name, topicCount } = application;
  const data = useData((signal) => loadTopics(application, signal), [name, topicCount], { pollMs: 0 });
  const { rows, next } = usePageOf(data.value ?? [], PAGE_SIZE);
  const empty = (
    <Empty icon="tree" title="No topics">
      {topicCount === 0
        ? "A topic's owner is chosen when it is created or edited."
        : 'You may see none of its topics.'}
    </Empty>
  );

  return (
    <Card title="Topics" description="Those that it owns. It cannot be deleted while it has any." flush>
      <Loaded data={data}>
        {() => (
          <>
            <Table label="Topics" columns={TOPIC_COLUMNS} rows={rows} keyOf={({ id }) => id} empty={empty} />
            <Pager rows={rows} next={next} />
          </>
        )}
      </Loaded>
    </Card>
  );
}

function Credentials({
  application: { key, createTimeMs, overlapEndTimeMs },
}: {
  application: Application;
}): VNode {
  const noKey = useCaller().admin ? 'None until its secret is rotated' : 'Shown only to admins';

  return (
    <Card title="Credentials">
      <Facts
        facts={{
          Key: key ? (
            <span class="row">
              <code>{key}</code>
              <CopyButton text={key} what="the key" />
            </span>
          ) : (
            <None>{noKey}</None>
          ),
          Secret: key !== '' && <None>Shown only when it is made. If it is lost, rotate it.</None>,
          'Old secret': overlapEndTimeMs !== undefined && (
            <span class="text-warn">
              Works until <Time ms={overlapEndTimeMs} />
            </span>
          ),
          Created: <Created ms={createTimeMs} />,
        }}
      />
    </Card>
  );
}

function Actions({
  application: { name, topicCount, createTimeMs },
  onChanged,
}: {
  application: Application;
  onChanged: () => unknown;
}): VNode {
  const [isRotating, setRotating] = useState(false);
  const refusal =
    name === DEFAULT_APPLICATION
      ? 'It is built in'
      : topicCount > 0 && `It owns ${plural(topicCount, 'topic')}`;

  const rotate = async (rotation: Rotation): Promise<Secrets> => {
    const answer = await api.access.rotateApplicationSecret({ name, ...rotation });

    onChanged();

    return secretsOf(answer);
  };

  return (
    <>
      <Button icon="key" onClick={() => setRotating(true)}>
        Rotate secret
      </Button>
      <Button href={links.audit(name)}>Activity</Button>
      <DeleteButton
        noun="application"
        name={name}
        refusal={refusal}
        remove={(requestId) => api.access.deleteApplication({ name, requestId })}
      >
        Its token stops working and its grants go. Subscriptions that it created wait until someone takes them
        over.
      </DeleteButton>
      {isRotating && (
        <RotateDialog
          name={name}
          holder={`application ${name} ${createTimeMs}`}
          loadOverlapEndMs={async () =>
            (await api.access.getApplication({ name })).application?.overlapEndTimeMs
          }
          rotate={rotate}
          advice={TOKEN_ADVICE}
          help="For this long, the old secret works too. From 0s, if it has leaked, to 30d."
          onClose={() => setRotating(false)}
        />
      )}
    </>
  );
}

function Details({ name }: { name: string }): VNode {
  const { admin } = useCaller();
  const data = useData((signal) => api.access.getApplication({ name }, { signal }), [name]);
  const application = data.value?.application;

  return (
    <Page
      title={name}
      crumbs={[{ label: 'Applications', href: '/applications' }]}
      actions={admin && application && <Actions application={application} onChanged={data.reload} />}
    >
      <UnenforcedNotice />
      <Loaded data={data}>
        {() =>
          application && (
            <>
              <Credentials application={application} />
              {admin && <QuotaCard name={name} />}
              <div class="columns">
                <GrantsCard kind="application" name={name} />
                <OwnedTopics application={application} />
              </div>
            </>
          )
        }
      </Loaded>
    </Page>
  );
}

export function ApplicationPage({ name }: { name: string }): VNode {
  return useCaller().managesAnything ? <Details name={name} /> : <ClosedPage title={name} takes="manage" />;
}
