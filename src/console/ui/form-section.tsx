// One part of a long form: its heading and a line about it, beside its fields.

import type { ComponentChildren, VNode } from 'preact';

interface FormSectionProps {
  readonly title: string;
  readonly about: string;
  readonly children: ComponentChildren;
}

export function FormSection({ title, about, children }: FormSectionProps): VNode {
  return (
    <section class="form-section" aria-label={`Section: ${title}`}>
      <div>
        <h2>{title}</h2>
        <p class="muted">{about}</p>
      </div>
      <div class="fields">{children}</div>
    </section>
  );
}
