// Modal dialogs. One is open for as long as it is drawn: `{isOpen && <Dialog … />}`.

import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useId, useLayoutEffect, useRef } from 'preact/hooks';
import { Store, useStore } from '../data/store.js';
import { useUrl } from '../shell/router.js';
import { Button, IconButton } from './button.js';
import { Form, type FormStatus, SubmitButton, useForm } from './form.js';
import type { Submission } from './submission.js';

const FOCUSABLE = ':is(a[href], button, input, select, textarea, [tabindex="0"]):not(:disabled)';

interface DialogProps {
  readonly title: string;
  readonly onClose: () => void;
  readonly wide?: boolean;
  readonly children?: ComponentChildren;
}

/** A modal dialog makes the page inert, but would let Tab out to the browser's own bars. */
function wrapFocus(event: KeyboardEvent & { currentTarget: HTMLElement }): void {
  const stops = [...event.currentTarget.querySelectorAll<HTMLElement>(FOCUSABLE)];
  const [from, to] = event.shiftKey ? [stops[0], stops.at(-1)] : [stops.at(-1), stops[0]];

  if (event.key === 'Tab' && document.activeElement === from) {
    event.preventDefault();
    to?.focus();
  }
}

/** A second Escape cannot be refused, and would leave a dialog drawn but unseen. */
function reopen({ currentTarget: dialog }: { currentTarget: HTMLDialogElement }): void {
  if (dialog.isConnected) {
    dialog.showModal();
  }
}

export function Dialog({ title, onClose, wide, children }: DialogProps): VNode {
  const element = useRef<HTMLDialogElement>(null);
  const id = useId();

  useLayoutEffect(() => {
    const dialog = element.current;
    const opener = document.activeElement as HTMLElement | null;

    dialog?.showModal();

    return () => {
      dialog?.close();
      (opener?.isConnected ? opener : document.querySelector('main'))?.focus({ preventScroll: true });
    };
  }, []);

  // Whoever draws the dialog decides whether it goes.
  const cancel = (event: Event): void => {
    event.preventDefault();
    onClose();
  };

  // The button that closes comes last, so that the focus begins in the content.
  return (
    <dialog
      ref={element}
      class={wide ? 'wide' : undefined}
      aria-labelledby={id}
      onCancel={cancel}
      onClose={reopen}
      onKeyDown={wrapFocus}
    >
      <h2 id={id}>{title}</h2>
      <div class="stack">{children}</div>
      <IconButton icon="close" label="Close" onClick={onClose} />
    </dialog>
  );
}

interface FormDialogProps extends DialogProps {
  readonly form: FormStatus;

  /** The text of the button that submits. The form's `submit` closes the dialog, if it should. */
  readonly action: string;
  readonly danger?: boolean | undefined;

  /** The text of the button that closes. Default: Cancel. */
  readonly refusal?: string | undefined;
}

export function FormDialog({
  form,
  action,
  danger,
  refusal = 'Cancel',
  children,
  ...dialog
}: FormDialogProps): VNode {
  const actions = (
    <>
      <Button onClick={dialog.onClose}>{refusal}</Button>
      <SubmitButton form={form} danger={danger}>
        {action}
      </SubmitButton>
    </>
  );

  return (
    <Dialog {...dialog}>
      <Form form={form} actions={actions}>
        {children}
      </Form>
    </Dialog>
  );
}

interface Confirmation {
  readonly title: string;
  readonly body: ComponentChildren;
  readonly action: string;
  readonly refusal?: string;
  readonly danger?: boolean;

  /** Runs on a yes. If it fails, the dialog stays and says why. */
  readonly run: (submission: Submission) => Promise<unknown>;

  /** Runs when the question goes, whatever the answer. */
  readonly onGone?: () => void;
}

const asked = new Store<Confirmation | undefined>(undefined);

export function confirm(confirmation: Confirmation): void {
  asked.set(confirmation);
}

/** For a step of a form's `submit`, whose failures belong at the form's fields. Resolves with whether the user agreed. */
export function ask(question: Omit<Confirmation, 'run' | 'onGone'>): Promise<boolean> {
  return new Promise((resolve) => {
    let isAgreed = false;

    confirm({ ...question, run: async () => (isAgreed = true), onGone: () => resolve(isAgreed) });
  });
}

function Question({ title, body, action, refusal, danger, run, onGone }: Confirmation): VNode {
  const onClose = (): void => asked.set(undefined);
  const form = useForm({}, { submit: (_, submission) => run(submission).then(onClose) });

  useLayoutEffect(() => onGone, [onGone]);

  return (
    <FormDialog {...{ title, action, refusal, danger, form, onClose }}>
      <div>{body}</div>
    </FormDialog>
  );
}

export function Confirmations(): VNode | null {
  const confirmation = useStore(asked);
  const { pathname } = useUrl();

  // A question does not outlive the view or the session that asked it.
  useEffect(() => () => asked.set(undefined), [pathname]);

  return confirmation ? <Question {...confirmation} /> : null;
}
