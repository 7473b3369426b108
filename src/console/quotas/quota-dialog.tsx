// Edits an application's own limits.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { Quota } from '../../gen/towpath/v1/quota_pb.js';
import { eachLimit, LIMIT_NAMES, type LimitName, QUOTA_ROWS, QUOTA_SETTINGS } from '../../settings/quota.js';
import { useData } from '../data/use-data.js';
import { FormDialog } from '../ui/dialog.js';
import { useForm } from '../ui/form.js';
import { SettingFields } from '../ui/setting-fields.js';
import { SettingsForm } from '../ui/settings-form.js';
import { toast } from '../ui/toast.js';
import { changeQuota, DEFAULT_APPLICATION, loadQuota } from './quota.js';

type Values = Record<LimitName, string>;

// A blank field is left out, where other forms would take it for no limit.
const FORM = new SettingsForm(QUOTA_SETTINGS, {
  spellings: {},
  isShown: ({ name }, values: Values) => values[name as LimitName].trim() !== '',
});

function valuesOf({ own }: Quota): Values {
  const held = QUOTA_SETTINGS.fromWire(own);

  return eachLimit((limit) => (held[limit] === undefined ? '' : QUOTA_ROWS[limit].format(held[limit])));
}

interface QuotaDialogProps {
  readonly quota: Quota;
  readonly onSaved: () => Promise<void>;
  readonly onClose: () => void;
}

export function QuotaDialog({ quota, onSaved, onClose }: QuotaDialogProps): VNode {
  const { name } = quota;
  const isDefault = name === DEFAULT_APPLICATION;

  // The page goes on polling, and what others change meanwhile must not count as changed here.
  const [first] = useState(valuesOf(quota));
  const defaults = useData((signal) => loadQuota(DEFAULT_APPLICATION, signal), [], { pollMs: 0 }).value;

  const form = useForm(first, {
    check: FORM.checks,
    blame: FORM.blame,

    async submit(values, { requestId }) {
      const changed = LIMIT_NAMES.filter((limit) => values[limit].trim() !== first[limit]);

      if (changed.length > 0) {
        await changeQuota(name, FORM.toWire(values), changed, requestId);
        await onSaved();
        toast(`Saved the quota of ${name}.`);
      }

      onClose();
    },
  });

  const placeholderOf = (limit: LimitName): string =>
    defaults ? `Default: ${valuesOf(defaults.quota)[limit] || QUOTA_ROWS[limit].default}` : 'Default';

  return (
    <FormDialog wide title={`The quota of ${name}`} form={form} action="Save" onClose={onClose}>
      <p class="muted">
        {isDefault ? (
          'Each limit also holds for every application that does not set its own. An empty field is no limit.'
        ) : (
          <>
            An empty field goes by the default, and <code>unlimited</code> lifts it.
          </>
        )}
      </p>
      <div class="fields">
        <SettingFields
          settings={QUOTA_SETTINGS.settings}
          section="limits"
          form={form}
          changes={isDefault ? {} : eachLimit((limit) => ({ placeholder: placeholderOf(limit) }))}
        />
      </div>
    </FormDialog>
  );
}
