// A form's fields, each with its label, its line of help and its error. Lay them out in a `<div class="fields">`.

import type { ComponentChildren, VNode } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import type { Binding } from './form.js';

export interface Labels {
  readonly label: string;
  readonly help?: ComponentChildren;
  readonly disabled?: boolean | undefined;

  /** Takes a whole row of the grid. */
  readonly wide?: boolean;
}

interface ControlAttributes {
  readonly id: string;
  readonly name: string;
  readonly disabled: boolean | undefined;
  readonly 'aria-invalid': boolean;
  readonly 'aria-describedby': string;
}

interface FieldProps extends Labels, Pick<Binding<unknown>, 'name' | 'error'> {
  readonly isCheck?: boolean;
  readonly children: (attributes: ControlAttributes) => ComponentChildren;
}

/** The frame around any control. */
export function Field({ name, label, help, error, disabled, wide, isCheck, children }: FieldProps): VNode {
  const id = useId();

  return (
    <div class={`field ${isCheck ? 'check' : ''} ${wide ? 'wide' : ''}`}>
      <label for={id}>{label}</label>
      {children({ id, name, disabled, 'aria-invalid': !!error, 'aria-describedby': `${id}-notes` })}
      <div id={`${id}-notes`} class="field-notes">
        {error && (
          <p class="text-bad" role="alert">
            {error}
          </p>
        )}
        {help && <p class="muted">{help}</p>}
      </div>
    </div>
  );
}

export interface TextFieldProps extends Labels, Binding<string> {
  readonly type?: 'text' | 'password' | 'datetime-local';
  readonly placeholder?: string;
  readonly autocomplete?: string;
  readonly autofocus?: boolean;
  readonly suggestions?: readonly string[] | undefined;
}

export function TextField(props: TextFieldProps): VNode {
  const { value, onChange, type = 'text', placeholder, autocomplete = 'off', autofocus, suggestions } = props;
  const input = useRef<HTMLInputElement>(null);

  // Outside a dialog, the attribute works only once for each load of the page.
  useLayoutEffect(() => (autofocus ? input.current?.focus() : undefined), [autofocus]);

  return (
    <Field {...props}>
      {(attributes) => (
        <>
          <input
            {...attributes}
            {...{ value, placeholder, autocomplete, autofocus, type: type as 'text' }}
            ref={input}
            step={type === 'datetime-local' ? 1 : undefined}
            list={(suggestions && `${attributes.id}-list`) as undefined}
            spellcheck={false}
            onInput={(event) => onChange(event.currentTarget.value)}
          />
          {suggestions && (
            <datalist id={`${attributes.id}-list`}>
              {suggestions.map((suggestion) => (
                <option key={suggestion} value={suggestion} />
              ))}
            </datalist>
          )}
        </>
      )}
    </Field>
  );
}

/** Its text is for `parseDuration`, and comes from `formatDuration`. */
export function DurationField(props: TextFieldProps): VNode {
  return <TextField placeholder="Such as 90s, 15m or 7d" {...props} />;
}

export function TextArea(props: Labels & Binding<string> & { readonly rows?: number }): VNode {
  const { value, onChange, rows = 6 } = props;

  return (
    <Field wide {...props}>
      {(attributes) => (
        <textarea
          {...attributes}
          {...{ value, rows }}
          spellcheck={false}
          onInput={(event) => onChange(event.currentTarget.value)}
        />
      )}
    </Field>
  );
}

/** The options of a field that chooses one of a topic's partitions. */
export function partitionOptions(count: number): [string, string][] {
  return Array.from({ length: count }, (_, id) => [String(id), String(id)]);
}

interface SelectFieldProps<Value extends string> extends Labels, Binding<Value> {
  /** Each value and its text. */
  readonly options: readonly (readonly [Value, string])[];
}

export function SelectField<Value extends string>(props: SelectFieldProps<Value>): VNode {
  const { value, onChange, options } = props;

  return (
    <Field {...props}>
      {(attributes) => (
        <select
          {...attributes}
          value={value}
          onChange={(event) => onChange(event.currentTarget.value as Value)}
        >
          {options.map(([option, text]) => (
            <option key={option} value={option}>
              {text}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export function CheckField(props: Labels & Binding<boolean>): VNode {
  const { value, onChange } = props;

  return (
    <Field isCheck {...props}>
      {(attributes) => (
        <input
          {...attributes}
          type="checkbox"
          checked={value}
          onChange={(event) => onChange(event.currentTarget.checked)}
        />
      )}
    </Field>
  );
}
