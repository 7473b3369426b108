// A form that is a page of its own. Back asks before it loses what was entered.

import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect } from 'preact/hooks';
import { guardHistory } from '../shell/router.js';
import { Button } from './button.js';
import { confirm, TYPED_LOSS } from './dialog.js';
import { Form, type FormStatus, SubmitButton } from './form.js';

interface PageFormProps {
  readonly form: FormStatus;
  readonly action: string;

  /** Where Cancel leads. */
  readonly back: string;
  readonly children: ComponentChildren;
}

function askFirst(proceed: () => void): void {
  confirm({ ...TYPED_LOSS, danger: true, run: async () => proceed() });
}

export function PageForm({ form, action, back, children }: PageFormProps): VNode {
  useLayoutEffect(() => (form.isChanged ? guardHistory(askFirst) : undefined), [form.isChanged]);

  const actions = (
    <>
      <Button href={back}>Cancel</Button>
      <SubmitButton form={form}>{action}</SubmitButton>
    </>
  );

  return <Form {...{ form, actions }}>{children}</Form>;
}
