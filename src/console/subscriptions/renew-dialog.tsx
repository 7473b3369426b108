// Gives a subscription a new expiry, or none.

import type { VNode } from 'preact';
import { DAY_MS } from '../../base/units.js';
import { SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import type { Subscription } from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { FormDialog } from '../ui/dialog.js';
import { DurationField } from '../ui/fields.js';
import { Notice, Time } from '../ui/page.js';
import { toast } from '../ui/toast.js';
import { useEdit } from '../ui/use-edit.js';
import { expiryOf } from './subscription-values.js';

const USUAL_DAYS = 30;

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

/** At least what it has left, so that one Enter never cuts it short. */
function usualLifetime({ expireTimeMs }: Subscription): string {
  return expireTimeMs === undefined
    ? ''
    : `${Math.max(USUAL_DAYS, Math.ceil((Number(expireTimeMs) - Date.now()) / DAY_MS))}d`;
}

function shortens(lifetime: string, { expireTimeMs }: Subscription): boolean {
  try {
    return (expiryOf(lifetime, Date.now()) ?? Infinity) < (expireTimeMs ?? Infinity);
  } catch {
    return false;
  }
}

export function RenewDialog({ subscription, onClose, onChanged }: RenewDialogProps): VNode {
  const { topic, name } = subscription;
  const form = useEdit(subscription, {
    check: { lifetime: (text) => expiryOf(text, 0) },
    blame: { lifetime: /An expiry/ },
    conflict: `The expiry of ${name} was changed meanwhile.`,
    valuesOf: (read: Subscription) => ({ lifetime: usualLifetime(read) }),
    reread: async () => (await api.admin.getSubscription({ topic, name })).subscription ?? subscription,

    async save({ lifetime }, read, { requestId, startMs }) {
      await api.admin.renewSubscription({
        topic,
        name,
        expireTimeMs: expiryOf(lifetime, startMs),
        expectedExpireTimeMs: read.expireTimeMs ?? 0n,
        requestId,
      });
      await onChanged();
      toast(`Renewed ${name}.`);
      onClose();
    },
  });

  return (
    <FormDialog title={`Renew ${name}`} form={form} action="Renew" onClose={onClose}>
      <Standing {...form.read} />
      <DurationField
        {...form.field('lifetime')}
        label="Expires in"
        placeholder="Never"
        help="From now, such as 12h or 30d. Leave it empty for never."
      />
      {shortens(form.values.lifetime, form.read) && (
        <Notice tone="warn">That makes it expire sooner than it does now.</Notice>
      )}
    </FormDialog>
  );
}
