// What can be done to a subscription from its page.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { SubscriptionState } from '../../gen/towpath/v1/broker_pb.js';
import { DeliveryType } from '../../gen/towpath/v1/record_pb.js';
import type { Subscription, SubscriptionPartition } from '../../gen/towpath/v1/subscription_pb.js';
import { api } from '../data/api.js';
import { useCaller } from '../data/caller.js';
import { formatSpan, plural } from '../data/format.js';
import { links } from '../shell/links.js';
import { navigate } from '../shell/router.js';
import { Button } from '../ui/button.js';
import { confirm } from '../ui/dialog.js';
import { RotateDialog, type Rotation } from '../ui/rotate-dialog.js';
import type { Secrets } from '../ui/secret-dialog.js';
import { attempt, toast } from '../ui/toast.js';
import { progressOf } from './progress.js';
import { RenewDialog } from './renew-dialog.js';
import { mayControl, mayDelete } from './rights.js';
import { SeekDialog } from './seek-dialog.js';

/** How much longer than the push itself a test may take. */
const TEST_GRACE_MS = 10_000;

export const SIGNING_ADVICE = 'The receiver checks each post against it, with any Standard Webhooks library.';

export function confirmDelete(
  { topic, name, memberCount }: Subscription,
  action: string,
  onDeleted: () => unknown,
): void {
  confirm({
    title: `Delete the subscription ${name}?`,
    action,
    danger: true,
    body: (
      <p>
        Its place in <strong>{topic}</strong> and its dead letters are lost, and this cannot be undone. The
        topic keeps its messages.
        {memberCount > 0 && ` ${plural(memberCount, 'member')} will be disconnected.`}
      </p>
    ),

    async run({ requestId }) {
      await api.admin.deleteSubscription({ topic, name, requestId });
      toast(`Deleted ${name}.`);
      await onDeleted();
    },
  });
}

async function sendTest({ topic, name, settings }: Subscription): Promise<void> {
  const timeoutMs = (settings?.pushTimeoutMs ?? 0) + TEST_GRACE_MS;
  const { delivered, status, error, durationMs } = await api.admin.testSubscription(
    { topic, name },
    { timeoutMs },
  );

  if (delivered) {
    toast(`The test was delivered in ${formatSpan(durationMs)}${status ? `, with status ${status}` : ''}.`);
  } else {
    toast(`The test was not delivered. ${error}`, 'bad');
  }
}

/** A forwarded sample stays in its target, where consumers will get it. */
function startTest(subscription: Subscription): Promise<void> | void {
  const target = subscription.settings?.toTopic;

  return target
    ? confirm({
        title: 'Send a test?',
        body: `This appends a real message to ${target}, and its subscribers will get it.`,
        action: 'Send',
        run: () => sendTest(subscription),
      })
    : attempt(() => sendTest(subscription));
}

function confirmRetry({ topic, name, type }: Subscription, onChanged: () => Promise<void>): void {
  confirm({
    title: 'Retry the waiting messages now?',
    body: 'They keep their order and their count of attempts, so one that fails its last attempt becomes a dead letter.',
    action: 'Retry now',

    async run() {
      const { count, subscription } = await api.admin.retrySubscription({ topic, name });
      const idle =
        subscription?.state === SubscriptionState.ACTIVE
          ? ''
          : ` ${name} delivers nothing until it is active again.`;

      await onChanged();
      toast(
        count > 0
          ? `Ended the wait of ${plural(count, 'message')}.${idle}`
          : `No message was waiting for a retry.${type === DeliveryType.PULL ? '' : ' Any wait for the receiver has ended.'}${idle}`,
      );
    },
  });
}

interface ActionsProps {
  readonly subscription: Subscription;
  readonly partitions: readonly SubscriptionPartition[];
  readonly onChanged: () => Promise<void>;
}

function Controls(props: ActionsProps): VNode {
  const { subscription, partitions, onChanged } = props;
  const { topic, name, type, settings } = subscription;
  const [dialog, setDialog] = useState<'seek' | 'renew' | 'rotate'>();
  const onClose = (): void => setDialog(undefined);
  const isPaused = settings?.paused === true;
  const { lag, retrying, unanswered } = progressOf(partitions);

  // The wait for an overloaded receiver outlasts the message that began it, if that was its last attempt.
  const mayBeHeld = type !== DeliveryType.PULL && lag > 0;

  const togglePause = (): Promise<void> =>
    attempt(
      () => api.admin.updateSubscription({ topic, name, settings: { paused: !isPaused } }).then(onChanged),
      `${isPaused ? 'Resumed' : 'Paused'} ${name}.`,
    );

  const rotate = async (rotation: Rotation): Promise<Secrets> => ({
    'Signing secret': (await api.admin.rotateSubscriptionSecret({ topic, name, ...rotation })).secret,
  });

  return (
    <>
      <Button icon={isPaused ? 'play' : 'pause'} onClick={togglePause}>
        {isPaused ? 'Resume' : 'Pause'}
      </Button>
      <Button
        disabled={retrying + unanswered === 0 && !mayBeHeld && 'No message waits for a retry.'}
        onClick={() => confirmRetry(subscription, onChanged)}
      >
        Retry now
      </Button>
      <Button onClick={() => setDialog('seek')}>Seek</Button>
      <Button onClick={() => setDialog('renew')}>Renew</Button>
      {type !== DeliveryType.PULL && <Button onClick={() => startTest(subscription)}>Send a test</Button>}
      {type === DeliveryType.HTTP && <Button onClick={() => setDialog('rotate')}>Rotate secret</Button>}
      <Button href={links.subscription(topic, name, 'edit')}>Edit</Button>
      {dialog === 'seek' && <SeekDialog {...props} onClose={onClose} />}
      {dialog === 'renew' && <RenewDialog {...props} onClose={onClose} />}
      {dialog === 'rotate' && (
        <RotateDialog
          {...{ name, rotate, onClose }}
          holder={`subscription ${subscription.id}`}
          loadOverlapEndMs={async () =>
            (await api.admin.getSubscription({ topic, name })).subscription?.overlapEndTimeMs
          }
          advice={SIGNING_ADVICE}
          help="For this long, posts are signed with the old secret too. From 0s to 30d."
        />
      )}
    </>
  );
}

export function SubscriptionActions(props: ActionsProps): VNode {
  const { subscription } = props;
  const caller = useCaller();

  return (
    <>
      {mayControl(caller, subscription) && <Controls {...props} />}
      {mayDelete(caller, subscription) && (
        <Button
          kind="danger"
          onClick={() => confirmDelete(subscription, 'Delete', () => navigate('/subscriptions'))}
        >
          Delete
        </Button>
      )}
    </>
  );
}
