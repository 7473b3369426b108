// Gives a subscription a new expiry, or none.

import type { VNode } from 'preact';
import { SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import type { Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { FormDialog } from '../ui/dialog.js';
import { DurationField } from '../ui/fields.js';
import { useForm } from '../ui/form.js';
import { Time } from '../ui/page.js';
import { toast } from '../ui/toast.js';
import { expiryOf } from './subscription-values.js';

interface RenewDialogProps {
  readonly subscription: Subscription;
  readonly onClose: () => void;
  readonly onChanged: () => Promise<void>;
}

function Standing({ state, expireTimeMs }: Subscription): VNode {
  if (expireTimeMs === undefined) {
    return <p>As it is, it never expires.</p>;
  }

  return state === SubscriptionState.EXPIRED ? (
    <p>
      It expired at <Time ms={expireTimeMs} />. It will get what was left from before then, and skip what has
      come since.
    </p>
  ) : (
    <p>
      As it is, it expires at <Time ms={expireTimeMs} />.
    </p>
  );
}

export function RenewDialog({ subscription, onClose, onChanged }: RenewDialogProps): VNode {
  const { topic, name, expireTimeMs } = subscription;
  const form = useForm(
    { lifetime: expireTimeMs === undefined ? '' : '30d' },
    {
      check: { lifetime: expiryOf },
      blame: { lifetime: /An expiry/ },

      async submit({ lifetime }) {
        await api.admin.renewSubscription({ topic, name, expireTimeMs: expiryOf(lifetime) });
        await onChanged();
        toast(`Renewed ${name}.`);
        onClose();
      },
    },
  );

  return (
    <FormDialog title={`Renew ${name}`} form={form} action="Renew" onClose={onClose}>
      <Standing {...subscription} />
      <DurationField
        {...form.field('lifetime')}
        label="Expires in"
        placeholder="Never"
        help="From now, such as 12h or 30d. Leave it empty for never."
      />
    </FormDialog>
  );
}
