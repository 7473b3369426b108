// The dialog that shows a secret once.

import type { VNode } from 'preact';
import { Button } from './button.js';
import { Snippet } from './copy.js';
import { Dialog, type Loss } from './dialog.js';
import { Notice } from './page.js';

/** By name, such as `{ Key: key, Secret: secret }`. */
export type Secrets = Readonly<Record<string, string>>;

const LOSS: Loss = {
  title: 'Have you copied the secret?',
  body: 'It is not shown again. If it is lost, you will have to rotate it.',
  action: 'Close it',
  refusal: 'Keep it open',
};

interface SecretDialogProps {
  readonly title: string;
  readonly secrets: Secrets;

  /** What to do with them. */
  readonly advice: string;
  readonly onClose: () => void;
}

export function SecretDialog({ title, secrets, advice, onClose }: SecretDialogProps): VNode {
  return (
    <Dialog wide title={title} loss={LOSS} onClose={onClose}>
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
