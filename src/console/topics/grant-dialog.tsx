// The whole of one grant on a topic, with the parts that the grid has no box for.

import type { VNode } from 'preact';
import { FormDialog } from '../ui/dialog.js';
import { CheckField } from '../ui/fields.js';
import { useForm } from '../ui/form.js';
import { NamesField } from '../ui/names-field.js';
import { toast } from '../ui/toast.js';
import { type GrantRow, setRights } from './grant-rows.js';

interface GrantDialogProps {
  readonly topic: string;
  readonly row: GrantRow;
  readonly onClose: () => void;
  readonly onSaved: () => Promise<void>;
}

export function GrantDialog({ topic, row, onClose, onSaved }: GrantDialogProps): VNode {
  const form = useForm(row.rights, {
    blame: { publishTags: /publish tags/, subscribeTags: /subscribe tags/ },

    async submit(rights) {
      await setRights(topic, row.grantee, rights);
      await onSaved();
      toast(`Saved the grant of ${row.name}.`);
      onClose();
    },
  });
  const { field, values } = form;

  return (
    <FormDialog title={`Grant of ${row.name} on ${topic}`} form={form} action="Save" onClose={onClose}>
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
