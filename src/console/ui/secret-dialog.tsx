// The dialogs that show a secret once, and that replace one.

import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { DAY_MS, parseDuration } from '../../base/units.js';
import { Button } from './button.js';
import { Snippet } from './copy.js';
import { Dialog, FormDialog } from './dialog.js';
import { DurationField } from './fields.js';
import { insist, useForm } from './form.js';
import { Notice } from './page.js';

const MAX_OVERLAP_MS = 30 * DAY_MS;

/** By name, such as `{ Key: key, Secret: secret }`. */
export type Secrets = Readonly<Record<string, string>>;

interface SecretDialogProps {
  readonly title: string;
  readonly secrets: Secrets;

  /** What to do with them. */
  readonly advice: string;
  readonly onClose: () => void;
}

export function SecretDialog({ title, secrets, advice, onClose }: SecretDialogProps): VNode {
  return (
    <Dialog wide title={title} onClose={onClose}>
      <Notice tone="warn">Copy this now. It is not shown again. {advice}</Notice>
      {Object.entries(secrets).map(([name, text]) => (
        <div key={name} class="field" role="group" aria-label={name}>
          <span class="label">{name}</span>
          <Snippet text={text} what={`the ${name.toLowerCase()}`} />
        </div>
      ))}
      <div class="form-actions">
        <Button kind="primary" onClick={onClose}>
          Done
        </Button>
      </div>
    </Dialog>
  );
}

interface RotateDialogProps extends Pick<SecretDialogProps, 'advice' | 'onClose'> {
  /** Whose secret it is. */
  readonly name: string;

  /** What the overlap means for this kind of secret. */
  readonly help: string;
  readonly rotate: (overlapMs: number) => Promise<Secrets>;
}

export function RotateDialog({ name, help, rotate, advice, onClose }: RotateDialogProps): VNode {
  const [secrets, setSecrets] = useState<Secrets>();
  const form = useForm(
    { overlap: '24h' },
    {
      check: {
        overlap: (text) => insist(parseDuration(text) <= MAX_OVERLAP_MS, 'An overlap can be at most 30d.'),
      },
      submit: async ({ overlap }) => setSecrets(await rotate(parseDuration(overlap))),
    },
  );

  // Once the call has gone, closing would lose the only sight of the new secret.
  const closeUnlessBusy = (): void => (form.isBusy ? undefined : onClose());

  return secrets ? (
    <SecretDialog title={`The new secret of ${name}`} {...{ secrets, advice, onClose }} />
  ) : (
    <FormDialog title={`Rotate the secret of ${name}`} form={form} action="Rotate" onClose={closeUnlessBusy}>
      <p>You get a new secret. If an earlier rotation's overlap is still running, it ends now.</p>
      <DurationField {...form.field('overlap')} label="Overlap" help={help} />
    </FormDialog>
  );
}
