// A form's values, and the way of each error to its field:
//
//   const form = useForm({ name: '' }, { check: { name: required }, blame: { name: /NAME_TAKEN/ }, submit });
//   <Form form={form}><TextField {...form.field('name')} label="Name" help="…" /><SubmitButton form={form}>…

import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf, TowpathError } from '../../base/error.js';
import { inConsoleWords } from '../data/refusal.js';
import { Notice } from './page.js';
import { newSubmission, type Submission } from './submission.js';
import { failureText } from './toast.js';

/** Thrown by `submit`, to show a message at a field. */
export class FieldError extends Error {
  constructor(
    readonly field: string,
    message: string,
  ) {
    super(message);
  }
}

export interface FormOptions<Values> {
  /** Each throws if its field's value will not do, as `parseDuration` does. They all run before `submit`. */
  readonly check?: { readonly [Name in keyof Values]?: (value: Values[Name], values: Values) => unknown };

  /** A refusal goes to the first field whose pattern matches `REASON: message`, or else above the buttons. */
  readonly blame?: { readonly [Name in keyof Values]?: RegExp };

  /** After a lost answer, the same values come with the same submission until they succeed. */
  readonly submit: (values: Values, submission: Submission) => Promise<unknown> | void;
}

export interface Binding<Value> {
  readonly name: string;
  readonly value: Value;
  readonly error?: string | undefined;
  readonly onChange: (value: Value) => void;
}

/** What is known of a form without knowing its fields. */
export interface FormStatus {
  readonly isBusy: boolean;

  /** Whether any value differs from that with which the form opened. */
  readonly isChanged: boolean;

  /** By field. What belongs to no field is under the empty name. */
  readonly errors: Readonly<Record<string, string | undefined>>;
  readonly failureCount: number;
  readonly submit: () => Promise<void>;
}

export interface FormState<Values> extends FormStatus {
  readonly values: Values;
  readonly field: <Name extends keyof Values & string>(name: Name) => Binding<Values[Name]>;

  /** Starts again from these values. Unlike a new form, it keeps the focus. */
  readonly reset: (values: Values) => void;
}

/** For a check: the message is the field's error unless the condition holds. */
export function insist(holds: boolean, message: string): void {
  if (!holds) {
    throw new Error(message);
  }
}

export function required(text: string): void {
  insist(text.trim() !== '', 'Fill this in.');
}

function faultsOf<Values>(values: Values, { check = {} }: FormOptions<Values>): Record<string, string> {
  const faults: Record<string, string> = {};

  for (const name of Object.keys(check) as (keyof Values & string)[]) {
    try {
      check[name]?.(values[name], values);
    } catch (error) {
      faults[name] = inConsoleWords(messageOf(error));
    }
  }

  return faults;
}

function placeFailure<Values>(thrown: unknown, { blame = {} }: FormOptions<Values>): Record<string, string> {
  if (thrown instanceof FieldError) {
    return { [thrown.field]: inConsoleWords(thrown.message) };
  }

  const { reason, message } = TowpathError.from(thrown);
  const patterns = Object.entries<RegExp | undefined>(blame);
  const [name = ''] = patterns.find(([, pattern]) => pattern?.test(`${reason}: ${message}`)) ?? [];

  return { [name]: failureText(thrown) };
}

export function useForm<Values extends object>(
  initial: Values,
  options: FormOptions<Values>,
): FormState<Values> {
  const [first] = useState(initial);
  const [values, setValues] = useState(initial);
  const [errors, setErrors] = useState<FormStatus['errors']>({});
  const [failureCount, setFailureCount] = useState(0);
  const [isBusy, setBusy] = useState(false);
  const unanswered = useRef<{ key: string; submission: Submission } | undefined>(undefined);

  const fail = (faults: Record<string, string>): void => {
    setErrors(faults);
    setFailureCount((count) => count + 1);
  };

  const submit = async (): Promise<void> => {
    const faults = faultsOf(values, options);

    if (Object.keys(faults).length > 0) {
      return fail(faults);
    }

    const key = JSON.stringify(values);
    const submission = unanswered.current?.key === key ? unanswered.current.submission : newSubmission();

    setErrors({});
    setBusy(true);

    try {
      await options.submit(values, submission);
      unanswered.current = undefined;
    } catch (error) {
      if (error instanceof TowpathError && error.outcome === 'unknown') {
        unanswered.current = { key, submission: { ...submission, isRepeat: true } };
      }

      fail(placeFailure(error, options));
    } finally {
      setBusy(false);
    }
  };

  const field: FormState<Values>['field'] = (name) => ({
    name,
    value: values[name],
    error: errors[name],

    onChange(value) {
      setValues((last) => ({ ...last, [name]: value }));
      setErrors((last) => ({ ...last, [name]: undefined }));
    },
  });

  const reset = (next: Values): void => {
    setValues(next);
    setErrors({});
  };

  const isChanged = JSON.stringify(values) !== JSON.stringify(first);

  return { values, errors, failureCount, isBusy, isChanged, field, submit, reset };
}

interface FormProps {
  readonly form: FormStatus;

  /** The buttons at its foot. */
  readonly actions?: ComponentChildren;
  readonly children?: ComponentChildren;
}

export function Form({ form, actions, children }: FormProps): VNode {
  const element = useRef<HTMLFormElement>(null);
  const [homeless, setHomeless] = useState<string>();

  // An error whose field is not on show must not be lost.
  useLayoutEffect(() => {
    const invalid = element.current?.querySelector<HTMLElement>('[aria-invalid="true"]');

    invalid?.focus();
    setHomeless(invalid ? undefined : Object.values(form.errors).find(Boolean));
  }, [form.failureCount]);

  const onSubmit = (event: Event): void => {
    event.preventDefault();

    if (!form.isBusy) {
      void form.submit();
    }
  };

  return (
    <form ref={element} class="stack" noValidate onSubmit={onSubmit}>
      {children}
      {homeless && !form.isBusy && <Notice tone="bad">{homeless}</Notice>}
      {actions && <div class="form-actions">{actions}</div>}
    </form>
  );
}

interface SubmitButtonProps {
  readonly form: FormStatus;
  readonly danger?: boolean | undefined;
  readonly children: ComponentChildren;
}

export function SubmitButton({ form, danger, children }: SubmitButtonProps): VNode {
  return (
    <button type="submit" class={`button ${danger ? 'danger solid' : 'primary'}`} aria-disabled={form.isBusy}>
      {children}
    </button>
  );
}
