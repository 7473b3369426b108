// A table, whose rows can open to show more. No cell takes much more than its share of the width, and where the columns
// still do not fit, as on a phone, each row becomes a few lines of labelled values. No column is ever left out.

import { type ComponentChildren, Fragment, type VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { IconButton } from './button.js';

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ComponentChildren;

  /**
   * `fill` takes the spare width and cuts its text short, and `wrap` takes it and shows all. `actions` hides the title.
   * Default: text that wraps at the column's share.
   */
  readonly kind?: 'number' | 'actions' | 'fill' | 'wrap';
}

interface TableProps<Row> {
  /** The table's name for assistive technology. */
  readonly label: string;
  readonly columns: readonly Column<Row>[];
  readonly rows: readonly Row[];
  readonly keyOf: (row: Row) => string | number;

  /** Stands in for a table without rows. */
  readonly empty?: VNode;

  /** What to show below a row, across all columns, if anything. */
  readonly detailOf?: (row: Row) => ComponentChildren;
}

/** The roomiest first. `table.css` says what each means. */
const LAYOUTS = ['roomy', 'even', 'tight', 'stacked'];

function Fitted({
  columnCount,
  children,
}: {
  columnCount: number;
  children: (isStacked: boolean) => VNode;
}): VNode {
  const [isStacked, setStacked] = useState(false);
  const element = useRef<HTMLDivElement>(null);
  const fittedWidth = useRef(0);

  // Only a new width brings back a roomier layout, so that refreshes do not make the table jump to and fro.
  const fit = (): void => {
    const holder = element.current as HTMLElement;
    const first =
      holder.clientWidth === fittedWidth.current ? LAYOUTS.indexOf(holder.dataset.layout ?? 'roomy') : 0;

    for (const layout of LAYOUTS.slice(first)) {
      holder.dataset.layout = layout;

      if (holder.scrollWidth <= holder.clientWidth) {
        break;
      }
    }

    fittedWidth.current = holder.clientWidth;
    setStacked(holder.dataset.layout === 'stacked');
  };

  useLayoutEffect(fit);

  useLayoutEffect(() => {
    addEventListener('resize', fit);

    return () => removeEventListener('resize', fit);
  }, []);

  return (
    <div ref={element} class="table" style={{ '--columns': columnCount }}>
      {children(isStacked)}
    </div>
  );
}

export function Table<Row>({ label, columns, rows, keyOf, empty, detailOf }: TableProps<Row>): VNode {
  const classOf = ({ kind }: Column<Row>): string => `cell-${kind ?? 'text'}`;

  if (rows.length === 0 && empty) {
    return empty;
  }

  return (
    <Fitted columnCount={columns.length}>
      {(isStacked) => (
        <table aria-label={label}>
          <thead>
            <tr>
              {columns.map((column) => (
                <th key={column.title} scope="col" class={classOf(column)}>
                  <span class={column.kind === 'actions' ? 'unseen' : undefined}>{column.title}</span>
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map((row) => {
              const detail = detailOf?.(row);

              return (
                <Fragment key={keyOf(row)}>
                  <tr>
                    {columns.map((column) => (
                      <td key={column.title} class={classOf(column)}>
                        {isStacked && (
                          <span class="cell-title" aria-hidden="true">
                            {column.title}
                          </span>
                        )}
                        <div>{column.cell(row)}</div>
                      </td>
                    ))}
                  </tr>
                  {detail && (
                    <tr class="detail">
                      <td colSpan={columns.length}>
                        <div>{detail}</div>
                      </td>
                    </tr>
                  )}
                </Fragment>
              );
            })}
          </tbody>
        </table>
      )}
    </Fitted>
  );
}

interface OpenerProps {
  /** The button's name. */
  readonly label: string;
  readonly isOpen: boolean;
  readonly onToggle: () => void;
  readonly children: ComponentChildren;
}

/** A cell that begins with the button which shows and hides its row's detail. */
export function Opener({ label, isOpen, onToggle, children }: OpenerProps): VNode {
  return (
    <span class="opener">
      <IconButton icon={isOpen ? 'down' : 'right'} label={label} expanded={isOpen} onClick={onToggle} />
      {children}
    </span>
  );
}
