// A field for a list of names. Enter or a comma ends a name, and so does leaving the field.

import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { Field, type Labels } from './fields.js';
import type { Binding } from './form.js';
import { Icon } from './icon.js';
import { VisibleText } from './visible-text.js';

interface NamesFieldProps extends Labels, Binding<string[]> {
  readonly suggestions?: readonly string[] | undefined;
}

export function NamesField(props: NamesFieldProps): VNode {
  const { value: names, onChange, suggestions = [], disabled } = props;
  const input = useRef<HTMLInputElement>(null);

  const takeTyped = ({ currentTarget: box }: { currentTarget: HTMLInputElement }): void => {
    const typed = box.value.split(',').map((name) => name.trim());

    if (box.value !== '') {
      box.value = '';
      onChange([...new Set([...names, ...typed.filter(Boolean)])]);
    }
  };

  const remove = (name: string | undefined): void => {
    onChange(names.filter((other) => other !== name));
    input.current?.focus();
  };

  const onKeyDown = (event: KeyboardEvent & { currentTarget: HTMLInputElement }): void => {
    const isBlank = event.currentTarget.value === '';

    if (!event.isComposing && (event.key === ',' || (event.key === 'Enter' && !isBlank))) {
      event.preventDefault();
      takeTyped(event);
    } else if (event.key === 'Backspace' && isBlank && !event.repeat) {
      remove(names.at(-1));
    }
  };

  return (
    <Field {...props}>
      {(attributes) => (
        <div class="names">
          {names.map((name) => (
            <span key={name} class="badge neutral">
              <VisibleText text={name} />
              <button
                type="button"
                aria-label={`Remove ${name}`}
                disabled={disabled}
                onClick={() => remove(name)}
              >
                <Icon name="close" />
              </button>
            </span>
          ))}
          <input
            {...attributes}
            ref={input}
            list={`${attributes.id}-list`}
            placeholder={names.length === 0 ? 'Type a name, then Enter' : undefined}
            autocomplete="off"
            spellcheck={false}
            onKeyDown={onKeyDown}
            onBlur={takeTyped}
          />
          <datalist id={`${attributes.id}-list`}>
            {suggestions
              .filter((name) => !names.includes(name))
              .map((name) => (
                <option key={name} value={name} />
              ))}
          </datalist>
        </div>
      )}
    </Field>
  );
}
