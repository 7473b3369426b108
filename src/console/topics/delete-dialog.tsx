// Asks before a topic is deleted, and lists what stands in the way and what would break.

import type { VNode } from 'preact';
import { Scope, SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import type { Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import { api, listAll } from '../data/api.js';
import { formatCount, plural } from '../data/format.js';
import { useData } from '../data/use-data.js';
import { links } from '../shell/links.js';
import { loadReadersAbove, ReadersAbove } from '../subscriptions/readers-above.js';
import { FormDialog } from '../ui/dialog.js';
import { CheckField, TextField } from '../ui/fields.js';
import { insist, useForm } from '../ui/form.js';
import { Loaded } from '../ui/loaded.js';
import { Notice } from '../ui/page.js';
import { toast } from '../ui/toast.js';
import { BrokenWriters } from './writers.js';

const SHOWN_BLOCKERS = 100;

interface Stakes {
  readonly isTopic: boolean;
  readonly subtopicCount: number;
  readonly blockers: readonly Subscription[];

  /** Those of the topics above. They do not stop a delete. */
  readonly readers: readonly Subscription[];
}

async function loadStakes(name: string, signal: AbortSignal): Promise<Stakes> {
  const [{ branches }, subscriptions, readers] = await Promise.all([
    api.admin.listBranches({ prefix: name, pageSize: 1 }, { signal }),
    listAll(
      (pageToken) => api.admin.listSubscriptions({ topic: name, pageSize: 500, pageToken }, { signal }),
      (page) => page.subscriptions,
    ),
    loadReadersAbove(name, signal),
  ]);
  const branch = branches.find((found) => found.name === name);

  return {
    isTopic: branch?.topic !== undefined,
    subtopicCount: branch?.descendantCount ?? 0,
    blockers: subscriptions.filter(({ state }) => state !== SubscriptionState.EXPIRED),
    readers: readers.filter(({ settings }) => branch?.topic !== undefined || settings?.scope === Scope.TREE),
  };
}

function Blockers({ blockers }: Pick<Stakes, 'blockers'>): VNode {
  return (
    <div class="field">
      <span class="label">In the way: {plural(blockers.length, 'subscription')}</span>
      <ul class="blockers" aria-label="Subscriptions in the way">
        {blockers.slice(0, SHOWN_BLOCKERS).map(({ id, topic, name }) => (
          <li key={id}>
            <a href={links.subscription(topic, name)}>{name}</a> <span class="muted">on {topic}</span>
          </li>
        ))}
        {blockers.length > SHOWN_BLOCKERS && (
          <li>and {formatCount(blockers.length - SHOWN_BLOCKERS)} more</li>
        )}
      </ul>
    </div>
  );
}

interface DeleteTopicDialogProps {
  readonly name: string;
  readonly onClose: () => void;
  readonly onDeleted: () => unknown;
}

export function DeleteTopicDialog({ name, onClose, onDeleted }: DeleteTopicDialogProps): VNode {
  const stakes = useData((signal) => loadStakes(name, signal), [name]);
  const { isTopic = true, blockers = [] } = stakes.value ?? {};
  const form = useForm(
    { recursive: false, force: false, typed: '' },
    {
      check: {
        recursive: (recursive) =>
          insist(recursive || isTopic, `${name} is no topic itself. Only those below it can go.`),
        force: (force) =>
          insist(force || blockers.length === 0, 'Delete the subscriptions first, or tick this.'),
        typed: (typed) => insist(typed.trim() === name, `Type ${name} to go ahead.`),
      },
      blame: { force: /^TOPIC_IN_USE/ },

      async submit({ recursive, force }, { requestId }) {
        await api.admin.deleteTopic({ name, recursive, force, requestId });
        toast(`Deleted ${name}.`);
        onClose();
        onDeleted();
      },
    },
  );

  return (
    <FormDialog title={`Delete ${name}`} form={form} action="Delete for good" danger onClose={onClose}>
      <Notice tone="warn">
        <strong>This is final.</strong> The messages are removed from every node, and cannot be brought back.
      </Notice>
      <Loaded data={stakes}>
        {({ subtopicCount, readers }) => (
          <>
            {readers.length > 0 && (
              <div class="field">
                <span class="label">Also read by {plural(readers.length, 'subscription')} from above</span>
                <ReadersAbove name={name} readers={readers} recursive={form.values.recursive} />
                <span class="text-warn">What they have not read here is lost to them.</span>
              </div>
            )}
            {blockers.length > 0 && <Blockers blockers={blockers} />}
            {blockers.length > 0 && (
              <CheckField
                {...form.field('force')}
                label="Delete in spite of the subscriptions"
                help="Those on a topic that is deleted go with it, and so do their dead letters."
              />
            )}
            {subtopicCount > 0 && (
              <CheckField
                {...form.field('recursive')}
                label={`Delete the ${plural(subtopicCount, 'topic')} below it${isTopic ? ' too' : ''}`}
                help={isTopic && 'Otherwise what is below it stays.'}
              />
            )}
          </>
        )}
      </Loaded>
      <BrokenWriters name={name} recursive={form.values.recursive} />
      <TextField {...form.field('typed')} label="Type the name to confirm" placeholder={name} />
    </FormDialog>
  );
}
