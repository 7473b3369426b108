// An application's limits with its use of each. The broker shows a user these only if that is an admin.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { Button } from '../ui/button.js';
import { confirm } from '../ui/dialog.js';
import { Loaded } from '../ui/loaded.js';
import { Card } from '../ui/page.js';
import { toast } from '../ui/toast.js';
import { QuotaDialog } from './quota-dialog.js';
import { DEFAULT_APPLICATION, hasOwnLimits, loadQuota, removeQuota } from './quota.js';
import { UsageNotices, Usages } from './usage.js';

const POLL_MS = 3000;

export function QuotaCard({ name }: { name: string }): VNode {
  const [isEditing, setEditing] = useState(false);
  const data = useData((signal) => loadQuota(name, signal), [name], { pollMs: POLL_MS });
  const current = data.value?.quota;
  const isDefault = name === DEFAULT_APPLICATION;

  const askToRemove = (): void =>
    confirm({
      title: `Remove the quota of ${name}?`,
      body: isDefault
        ? 'Every application then has only the limits that were set for it.'
        : 'It then goes by the default limits, which may be lower.',
      action: 'Remove',
      danger: true,

      async run({ requestId }) {
        await removeQuota(name, requestId);
        await data.reload();
        toast(`Removed the quota of ${name}.`);
      },
    });

  const description = isDefault ? (
    'These limits are the default for all applications. Each gets them in full, unless it has its own.'
  ) : (
    <>
      For the cluster as a whole. Where it has no limit of its own, that of{' '}
      <a href={links.application(DEFAULT_APPLICATION)}>{DEFAULT_APPLICATION}</a> holds.
    </>
  );

  const actions = current && (
    <>
      <Button small icon="edit" onClick={() => setEditing(true)}>
        Edit quota
      </Button>
      {hasOwnLimits(current) && (
        <Button small kind="danger" onClick={askToRemove}>
          Remove quota
        </Button>
      )}
    </>
  );

  return (
    <Card title="Quota" description={description} actions={actions}>
      <Loaded data={data}>
        {({ quota, missingNodes }) => (
          <>
            <UsageNotices missingNodes={missingNodes} />
            <Usages
              quota={quota}
              isPartial={missingNodes.length > 0}
              noteOf={(limit) => (isDefault || quota.own?.[limit] === undefined ? 'Default' : 'Own')}
            />
          </>
        )}
      </Loaded>
      {isEditing && current && (
        <QuotaDialog quota={current} onSaved={data.reload} onClose={() => setEditing(false)} />
      )}
    </Card>
  );
}
