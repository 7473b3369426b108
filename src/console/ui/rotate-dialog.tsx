// The dialog that replaces a secret. A rotation ends the overlap of the one before, so none may be made twice by mistake.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { TowpathError } from '../../base/error.js';
import { DAY_MS, parseDuration } from '../../base/units.js';
import { withStorage } from '../data/storage.js';
import { ask, FormDialog } from './dialog.js';
import { DurationField } from './fields.js';
import { insist, useForm } from './form.js';
import { Notice, Time } from './page.js';
import { SecretDialog, type Secrets } from './secret-dialog.js';

const MAX_OVERLAP_MS = 30 * DAY_MS;

export interface Rotation {
  readonly overlapMs: number;
  readonly requestId: string;
}

interface RotateDialogProps {
  /** Whose secret it is. */
  readonly name: string;

  /** Tells that holder from every other. */
  readonly holder: string;

  /** What the overlap means for this kind of secret. */
  readonly help: string;

  /** What to do with the new one. */
  readonly advice: string;

  /** When the overlap of the rotation before ends, if it still runs. */
  readonly loadOverlapEndMs: () => Promise<bigint | undefined>;
  readonly rotate: (rotation: Rotation) => Promise<Secrets>;
  readonly onClose: () => void;
}

async function mayEndOverlap(endMs: bigint | undefined): Promise<boolean> {
  return (
    endMs === undefined ||
    ask({
      title: 'End the oldest secret now?',
      body: (
        <p>
          The secret from before the last rotation is good until <Time ms={endMs} />. Another rotation ends it
          at once, and whatever still uses it will fail.
        </p>
      ),
      action: 'End it',
      danger: true,
    })
  );
}

export function RotateDialog(props: RotateDialogProps): VNode {
  const { name, holder, help, advice, loadOverlapEndMs, rotate, onClose } = props;
  const [secrets, setSecrets] = useState<Secrets>();

  // The id of a rotation whose answer has not come outlives the dialog, and a reload of the page.
  const storageKey = `unanswered rotation of ${holder}`;
  const unanswered = withStorage('sessionStorage', (storage) => storage.getItem(storageKey)) ?? '';
  const remember = (requestId: string): void =>
    withStorage('sessionStorage', (storage) => storage.setItem(storageKey, requestId));

  const form = useForm(
    { overlap: '24h' },
    {
      check: {
        overlap: (text) => insist(parseDuration(text) <= MAX_OVERLAP_MS, 'An overlap can be at most 30d.'),
      },

      async submit({ overlap }, submission) {
        const overlapMs = parseDuration(overlap);

        // With no overlap, the user means to end every earlier secret, which a repeat would not do.
        const requestId = (overlapMs > 0 && unanswered) || submission.requestId;
        const isRepeat = unanswered !== '' || submission.isRepeat;

        if (overlapMs > 0 && !isRepeat && !(await mayEndOverlap(await loadOverlapEndMs()))) {
          return;
        }

        remember(requestId);

        try {
          setSecrets(await rotate({ overlapMs, requestId }));
          remember('');
        } catch (error) {
          if (TowpathError.from(error).outcome !== 'unknown') {
            remember(unanswered);
          }

          throw error;
        }
      },
    },
  );

  return secrets ? (
    <SecretDialog title={`The new secret of ${name}`} {...{ secrets, advice, onClose }} />
  ) : (
    <FormDialog
      title={`Rotate the secret of ${name}`}
      form={form}
      action="Rotate"
      isPinned={form.isBusy}
      onClose={onClose}
    >
      <p>You get a new secret. If an earlier rotation's overlap is still running, it ends now.</p>
      <DurationField {...form.field('overlap')} label="Overlap" help={help} />
      {unanswered !== '' && !form.isBusy && (
        <Notice>
          Your last rotation got no answer. It is safe to press Rotate again: the secret in use keeps the
          overlap that you gave first, unless you now give 0s.
        </Notice>
      )}
    </FormDialog>
  );
}
