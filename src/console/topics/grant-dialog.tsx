// The whole of one grant on a topic, with the parts that the grid has no box for.

import type { VNode } from 'preact';
import { checkTreeName } from '../../base/topic-name.js';
import type { Rights } from '../../gen/towpath/v1/access_pb.js';
import { FormDialog } from '../ui/dialog.js';
import { CheckField, TextField } from '../ui/fields.js';
import { NamesField } from '../ui/names-field.js';
import { toast } from '../ui/toast.js';
import { useEdit } from '../ui/use-edit.js';
import { type GrantRow, loadStanding, setRights, type Standing } from './grant-rows.js';
import { RightBadges } from './rights.js';

interface GrantDialogProps {
  /** Default: the dialog asks for it. */
  readonly topic?: string | undefined;
  readonly row: Pick<GrantRow, 'name' | 'grantee' | 'rights' | 'source'>;
  readonly onClose: () => void;
  readonly onSaved: () => Promise<void>;
}

export function GrantDialog({ topic, row, onClose, onSaved }: GrantDialogProps): VNode {
  const { name, grantee } = row;

  // A new grant expects that none counts there yet. So one that does is shown before it can be replaced or hidden.
  const form = useEdit(row as Standing, {
    check: { place: (text) => checkTreeName(text.trim()) },
    blame: { place: /^PERMISSION_DENIED/, publishTags: /publish tags/, subscribeTags: /subscribe tags/ },
    conflict:
      topic === undefined
        ? `${name} already has a grant that counts there, or its rights have changed.`
        : `The rights of ${name} were changed meanwhile.`,
    valuesOf: ({ rights }: Standing): Rights & { place: string } => ({ ...rights, place: topic ?? '' }),
    reread: ({ place }) => loadStanding(checkTreeName(place.trim()), grantee),

    async save({ place, ...rights }, read, { requestId }) {
      await setRights({ topic: checkTreeName(place.trim()), grantee, rights }, read, requestId);
      await onSaved();
      toast(`Saved the grant of ${name}.`);
      onClose();
    },
  });
  const { field, values, read } = form;

  return (
    <FormDialog
      title={topic === undefined ? `Add a grant for ${name}` : `Grant of ${name} on ${topic}`}
      form={form}
      action="Save"
      onClose={onClose}
    >
      <p class="muted">It passes down the tree, except where {name} has a grant of its own below.</p>
      {topic === undefined && (
        <TextField
          {...field('place')}
          label="Topic"
          placeholder="orders"
          help="Any name in the tree, or / for all."
        />
      )}
      {topic === undefined && read.source !== undefined && (
        <div class="field">
          <span class="label">Its rights now, by its grant on {read.source}</span>
          <RightBadges rights={read.rights} />
        </div>
      )}
      <CheckField {...field('publish')} label="Publish" help="To write, and to add subtopics." />
      <NamesField
        {...field('publishTags')}
        label="Publish tags"
        disabled={!values.publish}
        help="If any, each message must have tags, and only these."
      />
      <CheckField
        {...field('subscribe')}
        label="Subscribe"
        help="To read, to trace, and to have subscriptions."
      />
      <NamesField
        {...field('subscribeTags')}
        label="Subscribe tags"
        disabled={!values.subscribe}
        help="If any, only messages with one of these can be read."
      />
      <CheckField
        {...field('manage')}
        label="Manage"
        help="To create, edit and delete topics, and to change their grants and anyone's subscriptions."
      />
    </FormDialog>
  );
}
