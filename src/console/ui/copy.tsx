// Text that is there to be copied.

import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { IconButton } from './button.js';
import { attempt } from './toast.js';

const COPIED_MS = 1500;

/** `navigator.clipboard` is missing on a page that comes over plain HTTP from another machine. */
async function copy(text: string): Promise<void> {
  if (isSecureContext) {
    return navigator.clipboard.writeText(text);
  }

  const fill = (event: ClipboardEvent): void => {
    event.preventDefault();
    event.clipboardData?.setData('text/plain', text);
  };

  document.addEventListener('copy', fill, { once: true });
  document.execCommand('copy');
  document.removeEventListener('copy', fill);
}

/** `what` ends the button's name: "Copy the token". */
export function CopyButton({ text, what }: { text: string; what: string }): VNode {
  const [isCopied, setCopied] = useState(false);

  useEffect(() => {
    const timer = isCopied ? setTimeout(() => setCopied(false), COPIED_MS) : undefined;

    return () => clearTimeout(timer);
  }, [isCopied]);

  return (
    <IconButton
      icon={isCopied ? 'check' : 'copy'}
      label={isCopied ? 'Copied' : `Copy ${what}`}
      onClick={() => attempt(() => copy(text).then(() => setCopied(true)))}
    />
  );
}

export function Snippet({ text, what }: { text: string; what: string }): VNode {
  return (
    <div class="snippet">
      <pre>{text}</pre>
      <CopyButton text={text} what={what} />
    </div>
  );
}
