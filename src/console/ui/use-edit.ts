// A form that edits what others may be editing too. Its call names what was read, and the broker refuses it with
// `CONFLICT` if that has changed. The form then shows the other change beside the user's own, and waits for another Save.

import { useState } from 'preact/hooks';
import { TowpathError } from '../../base/error.js';
import { FieldError, type FormOptions, type FormState, useForm } from './form.js';
import type { Submission } from './submission.js';

interface EditOptions<Read, Values> extends Omit<FormOptions<NoInfer<Values>>, 'submit'> {
  readonly valuesOf: (read: Read) => Values;
  readonly reread: (values: Values) => Promise<Read>;
  readonly save: (values: Values, read: Read, submission: Submission) => Promise<void>;

  /** The sentence that says what came between. */
  readonly conflict: string;
}

export function isSame(left: unknown, right: unknown): boolean {
  return JSON.stringify(left) === JSON.stringify(right);
}

/** Where both changed one value, the other's is shown, since the user has not seen it yet. */
function mergeValue(before: unknown, own: unknown, others: unknown): unknown {
  if (isSame(others, before)) {
    return own;
  }

  if (!Array.isArray(before) || !Array.isArray(own) || !Array.isArray(others)) {
    return others;
  }

  const kept = others.filter((name) => own.includes(name) || !before.includes(name));
  const merged = [...new Set([...kept, ...own.filter((name) => !before.includes(name))])];

  // An empty list of tags allows every message, which two removals must not add up to.
  return merged.length === 0 && own.length > 0 ? others : merged;
}

function merge<Values extends object>(before: Values, own: Values, others: Values): Values {
  const names = Object.keys(own) as (keyof Values)[];

  return Object.fromEntries(
    names.map((name) => [name, mergeValue(before[name], own[name], others[name])]),
  ) as Values;
}

/** `read` is what the values rest on: `first`, until a conflict brings a later one. */
export function useEdit<Read, Values extends object>(
  first: Read,
  { valuesOf, reread, save, conflict, ...options }: EditOptions<Read, Values>,
): FormState<Values> & { readonly read: Read } {
  const [read, setRead] = useState(first);

  const form: FormState<Values> = useForm(valuesOf(read), {
    ...options,

    async submit(values, submission) {
      try {
        await save(values, read, submission);
      } catch (error) {
        if (TowpathError.from(error).reason !== 'CONFLICT') {
          throw error;
        }

        const latest = await reread(values);
        const before = valuesOf(read);
        const merged = merge(before, values, valuesOf(latest));

        // A value that the user typed must not be replaced out of sight.
        const overruled = (Object.keys(values) as (keyof Values & string)[]).find(
          (name) => !isSame(values[name], before[name]) && !isSame(values[name], merged[name]),
        );

        setRead(latest);
        form.reset(merged);

        throw new FieldError(
          overruled ?? '',
          `${conflict} Nothing was saved. The form is up to date now: check it, and try again.`,
        );
      }
    },
  });

  return { ...form, read };
}
