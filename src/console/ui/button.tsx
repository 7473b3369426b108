// Buttons, and links that look like them.

import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { Icon, type IconName } from './icon.js';
import { REPEAT_MS } from './repeated-press.js';

interface ActionProps {
  /** Makes it a link. */
  readonly href?: string;

  /** While a promise that this returns is pending, further clicks do nothing. It must not reject: see `attempt`. */
  readonly onClick?: () => unknown;

  /** A string says why, as a tooltip. */
  readonly disabled?: boolean | string | undefined;
  readonly expanded?: boolean;
}

interface ButtonProps extends ActionProps {
  readonly kind?: 'primary' | 'danger' | 'quiet';
  readonly small?: boolean;
  readonly icon?: IconName;

  /** The name for assistive technology, where the text alone is not enough, as in a table's rows. */
  readonly label?: string;
  readonly children?: ComponentChildren;
}

/** Whether the text has only just changed, so that a press was meant for what the button said before. */
function useIsRenamed(children: ComponentChildren): boolean {
  const text = typeof children === 'string' ? children : '';
  const [known, setKnown] = useState(text);

  useLayoutEffect(() => {
    const timer = text === known ? undefined : setTimeout(() => setKnown(text), REPEAT_MS);

    return () => clearTimeout(timer);
  }, [text, known]);

  return text !== known;
}

export function Button({
  kind,
  small,
  icon,
  label,
  href,
  onClick,
  disabled,
  expanded,
  children,
}: ButtonProps): VNode {
  const [isBusy, setBusy] = useState(false);
  const isRenamed = useIsRenamed(children);
  const isInert = !!disabled || isBusy || isRenamed;
  const shared = {
    class: ['button', kind, small && 'small', children === undefined && 'square'].filter(Boolean).join(' '),
    title: typeof disabled === 'string' && disabled ? disabled : children === undefined ? label : undefined,
    'aria-label': label,
  };
  const content = (
    <>
      {icon && <Icon name={icon} />}
      {children}
    </>
  );

  const click = (): void => {
    const result = isInert ? undefined : onClick?.();

    if (result instanceof Promise) {
      setBusy(true);
      void result.finally(() => setBusy(false));
    }
  };

  // Not the `disabled` attribute, which would drop the focus and hide the reason from a keyboard.
  return href !== undefined && !disabled ? (
    <a {...shared} href={href}>
      {content}
    </a>
  ) : (
    <button {...shared} type="button" aria-disabled={isInert} aria-expanded={expanded} onClick={click}>
      {content}
    </button>
  );
}

export function IconButton(props: ActionProps & { readonly icon: IconName; readonly label: string }): VNode {
  return <Button {...props} kind="quiet" small />;
}
