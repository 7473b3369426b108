// Every application's use against its limits.

import type { VNode } from 'preact';
import type { Quota } from '../../gen/towpath/v1/quota_pb.js';
import { QUOTA_SETTINGS } from '../../settings/quota.js';
import { ClosedPage } from '../access/principals.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { links } from '../shell/links.js';
import { Button } from '../ui/button.js';
import { Page } from '../ui/page.js';
import { PrefixList, usePrefixList } from '../ui/prefix-list.js';
import type { Column } from '../ui/table.js';
import { DEFAULT_APPLICATION } from './quota.js';
import { Usage, UsageNotices } from './usage.js';

function columnsOf(isPartial: boolean): Column<Quota>[] {
  return [
    { title: 'Application', cell: ({ name }) => <a href={links.application(name)}>{name}</a> },
    ...QUOTA_SETTINGS.settings.map((setting) => ({
      title: setting.title,
      cell: (quota: Quota) => <Usage {...{ quota, setting, isPartial }} />,
    })),
  ];
}

function Quotas(): VNode {
  const data = usePrefixList((page, options) => api.access.listQuotas({ ...page, all: true }, options));
  const missingNodes = data.value?.missingNodes ?? [];

  return (
    <Page
      title="Quotas"
      description="What each application uses of its limits, in the cluster as a whole. Open one to change them."
      actions={<Button href={links.application(DEFAULT_APPLICATION)}>Default limits</Button>}
    >
      <UsageNotices missingNodes={missingNodes} />
      <PrefixList
        label="Quotas"
        data={data}
        rowsOf={(page) => page.quotas}
        columns={columnsOf(missingNodes.length > 0)}
      />
    </Page>
  );
}

export function QuotaList(): VNode {
  return useCaller().admin ? <Quotas /> : <ClosedPage title="Quotas" takes="admin" />;
}
