// Modal dialogs. One is open for as long as it is drawn: `{isOpen && <Dialog … />}`.

import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useId, useLayoutEffect, useRef } from 'preact/hooks';
import { Store, useStore } from '../data/store.js';
import { guardView, useUrl } from '../shell/router.js';
import { Button, IconButton } from './button.js';
import { Form, type FormStatus, SubmitButton, useForm } from './form.js';
import type { Submission } from './submission.js';

const FOCUSABLE = ':is(a[href], button, input, select, textarea, [tabindex="0"]):not(:disabled)';

/** The question to ask before a dialog is dismissed. */
export type Loss = Pick<Confirmation, 'title' | 'body' | 'action' | 'refusal'>;

export const TYPED_LOSS: Loss = {
  title: 'Discard what you entered?',
  body: 'It cannot be brought back.',
  action: 'Discard',
  refusal: 'Keep editing',
};

interface DialogProps {
  readonly title: string;
  readonly onClose: () => void;
  readonly wide?: boolean;

  /** Makes Escape, Back and the cross ask first. */
  readonly loss?: Loss | undefined;

  /** Makes them do nothing, as while an answer with a secret is on its way. */
  readonly isPinned?: boolean;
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

/** Returns what Escape and the cross do. Back does the same while there is something to lose. */
function useDismissal({ onClose, loss, isPinned }: DialogProps): () => void {
  const question = useRef<Confirmation | undefined>(undefined);
  const latest = useRef(() => {});
  const isGuarded = loss !== undefined || isPinned;

  latest.current = (): void => {
    if (!isGuarded) {
      onClose();
    } else if (loss && !isPinned) {
      question.current = { ...loss, danger: true, run: async () => onClose() };
      confirm(question.current);
    }
  };

  useLayoutEffect(() => (isGuarded ? guardView(() => latest.current()) : undefined), [isGuarded]);

  // The question is void once its dialog has gone.
  useLayoutEffect(() => () => (asked.value === question.current ? asked.set(undefined) : undefined), []);

  return latest.current;
}

export function Dialog(props: DialogProps): VNode {
  const { title, wide, children } = props;
  const dismiss = useDismissal(props);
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
    dismiss();
  };

  // Left to the browser, one Escape may close a question and the dialog below it together.
  const onKeyDown = (event: KeyboardEvent & { currentTarget: HTMLElement }): void =>
    event.key === 'Escape' && !event.isComposing ? cancel(event) : wrapFocus(event);

  // The button that closes comes last, so that the focus begins in the content.
  return (
    <dialog
      ref={element}
      class={wide ? 'wide' : undefined}
      aria-labelledby={id}
      onCancel={cancel}
      onClose={reopen}
      onKeyDown={onKeyDown}
    >
      <h2 id={id}>{title}</h2>
      <div class="stack">{children}</div>
      <IconButton icon="close" label="Close" onClick={dismiss} />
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
      <Button disabled={dialog.isPinned} onClick={dialog.onClose}>
        {refusal}
      </Button>
      <SubmitButton form={form} danger={danger}>
        {action}
      </SubmitButton>
    </>
  );

  // Leaving a dialog that destroys something is the safe way out, and needs no question.
  return (
    <Dialog loss={form.isChanged && !danger ? TYPED_LOSS : undefined} {...dialog}>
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
