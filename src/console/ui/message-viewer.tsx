// A message's value as JSON, XML, text or hex, and the rest of its record.

import type { ComponentChildren, VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import { KIB } from '../../base/units.js';
import { DeliveryType, type Record as WireRecord } from '../../gen/towpath/v1/record_pb.js';
import { formatBytes } from '../../base/rough-size.js';
import { hexDump, hexOf, isJson, layOutJson, layOutXml, textOf, type Token } from '../data/payload.js';
import { links } from '../shell/links.js';
import { Button } from './button.js';
import { CopyButton } from './copy.js';
import { Badge, Facts, None, Notice, Time } from './page.js';
import { Segments } from './tabs.js';
import { InlineBytes, VisibleText } from './visible-text.js';

/** More would make the page sluggish. The download has it all. */
const MAX_SHOWN_BYTES = 128 * KIB;
const MAX_HEADERS = 100;

const VIEWS = { json: 'JSON', xml: 'XML', text: 'Text', hex: 'Hex' };

type View = keyof typeof VIEWS;

export const DELIVERY_TYPE_NAMES: Readonly<Record<DeliveryType, string>> = {
  [DeliveryType.UNSPECIFIED]: 'Any',
  [DeliveryType.PULL]: 'Pull',
  [DeliveryType.HTTP]: 'HTTP',
  [DeliveryType.TOPIC]: 'Topic',
  [DeliveryType.MAIL]: 'Mail',
};

/** The views that suit the bytes, the best first. */
function layoutsOf(bytes: Uint8Array): Map<View, Token[]> {
  const shown = bytes.subarray(0, MAX_SHOWN_BYTES);
  const isCut = shown.length < bytes.length;
  const text = textOf(shown, isCut);
  const whole = isCut ? undefined : text;
  const layouts: [View, Token[] | undefined][] = [
    ['json', whole !== undefined && isJson(whole) ? layOutJson(whole) : undefined],
    ['xml', whole === undefined ? undefined : layOutXml(whole)],
    ['text', text === undefined ? undefined : [{ kind: 'plain', text }]],
    ['hex', [{ kind: 'plain', text: hexDump(shown) }]],
  ];

  return new Map(layouts.filter((layout): layout is [View, Token[]] => layout[1] !== undefined));
}

function download(bytes: Uint8Array): void {
  const link = document.createElement('a');

  link.href = URL.createObjectURL(new Blob([bytes.slice()], { type: 'application/octet-stream' }));
  link.download = 'message.bin';
  link.click();
  URL.revokeObjectURL(link.href);
}

/** There may be tens of thousands, so they are not compared again each time that the view around them is drawn. */
function Tokens({ tokens }: { tokens: readonly Token[] | undefined }): VNode {
  return useMemo(
    () => (
      <>
        {tokens?.map(({ kind, text }) => (
          <span class={`token-${kind}`}>
            <VisibleText text={text} block />
          </span>
        ))}
      </>
    ),
    [tokens],
  );
}

export function MessageViewer({ bytes }: { bytes: Uint8Array | undefined }): VNode {
  const layouts = useMemo(() => bytes && layoutsOf(bytes), [bytes]);
  const [chosen, setChosen] = useState<View>();

  if (bytes === undefined || layouts === undefined || bytes.length === 0) {
    return <None>{bytes ? 'The value is empty.' : 'The message has no value.'}</None>;
  }

  const suited = [...layouts.keys()];
  const view = chosen && layouts.has(chosen) ? chosen : (suited[0] ?? 'hex');
  const options = Object.fromEntries(suited.map((name) => [name, VIEWS[name]]));

  return (
    <div class="viewer">
      <div class="row">
        <Segments<View> label="Show the value as" options={options} value={view} onChange={setChosen} />
        <span class="muted grow">{formatBytes(bytes.length)}</span>
        <Button small kind="quiet" onClick={() => download(bytes)}>
          Download
        </Button>
        <CopyButton text={textOf(bytes) ?? hexOf(bytes.subarray(0, MAX_SHOWN_BYTES))} what="the value" />
      </div>
      {bytes.length > MAX_SHOWN_BYTES && (
        <Notice>Only the first {formatBytes(MAX_SHOWN_BYTES)} are shown. Download it for the rest.</Notice>
      )}
      <pre class={`as-${view}`} tabIndex={0} role="group" aria-label="Value">
        <Tokens tokens={layouts.get(view)} />
      </pre>
    </div>
  );
}

export function Tags({ tags }: { tags: readonly string[] }): VNode {
  return tags.length === 0 ? (
    <None />
  ) : (
    <span class="tags">
      {tags.map((tag) => (
        <Badge>
          <VisibleText text={tag} />
        </Badge>
      ))}
    </span>
  );
}

interface RecordViewerProps {
  readonly record: WireRecord;

  /** More to list before the key, as for `Facts`. */
  readonly facts?: Readonly<Record<string, ComponentChildren>>;
}

export function RecordViewer({ record, facts }: RecordViewerProps): VNode {
  const { key, value, headers, tags, timestampMs, onlyFor, origin } = record;
  const headerLines = headers.slice(0, MAX_HEADERS).map((header) => (
    <div>
      <span class="mono muted">
        <VisibleText text={header.name} />:{' '}
      </span>
      {header.isNull ? <None>null</None> : <InlineBytes bytes={header.value} />}
    </div>
  ));

  return (
    <div class="record">
      <MessageViewer bytes={value} />
      <Facts
        facts={{
          ...facts,
          Key: <InlineBytes bytes={key} />,
          Tags: <Tags tags={tags} />,
          Headers: headers.length === 0 ? <None /> : headerLines,
          'More headers': headers.length > MAX_HEADERS && headers.length - MAX_HEADERS,
          "Producer's time": timestampMs !== undefined && <Time ms={timestampMs} as="precise" />,
          'Only for': onlyFor !== DeliveryType.UNSPECIFIED && `${DELIVERY_TYPE_NAMES[onlyFor]} subscriptions`,
          'Forwarded from': origin && <a href={links.trace(origin.topic, origin.id)}>{origin.topic}</a>,
        }}
      />
    </div>
  );
}
