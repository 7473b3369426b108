// The whole of one grant on a topic, with the parts that the grid has no box for.

import type { VNode } from 'preact';
import { checkTreeName } from '../../base/topic-name.js';
import { FormDialog } from '../ui/dialog.js';
import { CheckField, TextField } from '../ui/fields.js';
import { useForm } from '../ui/form.js';
import { NamesField } from '../ui/names-field.js';
import { toast } from '../ui/toast.js';
import { type GrantRow, setRights } from './grant-rows.js';

interface GrantDialogProps {
  /** Default: the dialog asks for it. */
  readonly topic?: string | undefined;
  readonly row: Pick<GrantRow, 'name' | 'grantee' | 'rights'>;
  readonly onClose: () => void;
  readonly onSaved: () => Promise<void>;
}

export function GrantDialog({ topic, row, onClose, onSaved }: GrantDialogProps): VNode {
  const form = useForm(
    { ...row.rights, place: topic ?? '' },
    {
      check: { place: (text) => checkTreeName(text.trim()) },
      blame: { place: /^PERMISSION_DENIED/, publishTags: /publish tags/, subscribeTags: /subscribe tags/ },

      async submit({ place, ...rights }) {
        await setRights(checkTreeName(place.trim()), row.grantee, rights);
        await onSaved();
        toast(`Saved the grant of ${row.name}.`);
        onClose();
      },
    },
  );
  const { field, values } = form;

  return (
    <FormDialog
      title={topic === undefined ? `Add a grant for ${row.name}` : `Grant of ${row.name} on ${topic}`}
      form={form}
      action="Save"
      onClose={onClose}
    >
      <p class="muted">It passes down the tree, except where {row.name} has a grant of its own below.</p>
      {topic === undefined && (
        <TextField
          {...field('place')}
          label="Topic"
          placeholder="orders"
          help="Any name in the tree, or / for all. This replaces a grant that is already there."
        />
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
