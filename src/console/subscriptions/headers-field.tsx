// The field for a subscription's fixed headers: a row for each, with its name and its secret value.

import type { VNode } from 'preact';
import { HIDDEN_VALUE, splitHeader } from '../../settings/push-headers.js';
import { Field, type Labels } from '../ui/fields.js';
import type { Binding } from '../ui/form.js';

/** Each of its texts is `name=value`. */
export function HeadersField(props: Labels & Binding<string[]>): VNode {
  const { value: texts, onChange } = props;

  const rowOf = (text: string, place: number): VNode => {
    const { name, value } = splitHeader(text);
    const isKept = value === HIDDEN_VALUE;
    const change = (changed: string): void =>
      onChange(texts.map((old, at) => (at === place ? changed : old)));

    return (
      <div key={place} class="header-row">
        <input
          type="text"
          aria-label={`Header ${place + 1}: name`}
          placeholder="Name"
          value={name}
          autocomplete="off"
          spellcheck={false}
          onInput={({ currentTarget }) => change(`${currentTarget.value.replaceAll(/[=:]/g, '')}=${value}`)}
        />
        <input
          type="password"
          aria-label={`Header ${place + 1}: value`}
          placeholder={isKept ? 'Unchanged' : 'Value'}
          value={isKept ? '' : value}
          autocomplete="new-password"
          onInput={({ currentTarget }) => change(`${name}=${currentTarget.value}`)}
        />
        <button
          type="button"
          class="button"
          aria-label={`Remove header ${place + 1}`}
          onClick={() => onChange(texts.filter((_, at) => at !== place))}
        >
          Remove
        </button>
      </div>
    );
  };

  return (
    <Field wide {...props}>
      {(attributes) => (
        <>
          {texts.map(rowOf)}
          <div>
            <button
              {...attributes}
              type="button"
              class="button"
              aria-label="Add a header"
              onClick={() => onChange([...texts, '='])}
            >
              Add a header
            </button>
          </div>
        </>
      )}
    </Field>
  );
}
