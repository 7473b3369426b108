// A table, whose rows can open to show more.

import { type ComponentChildren, Fragment, type VNode } from 'preact';
import { IconButton } from './button.js';

export interface Column<Row> {
  readonly title: string;
  readonly cell: (row: Row) => ComponentChildren;

  /** `fill` takes the spare width and cuts its text short. `actions` hides the title. Default: text on one line. */
  readonly kind?: 'number' | 'actions' | 'fill' | 'wrap';

  /** Leaves it out on a narrow screen. */
  readonly minor?: boolean;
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

export function Table<Row>({ label, columns, rows, keyOf, empty, detailOf }: TableProps<Row>): VNode {
  const classOf = ({ kind, minor }: Column<Row>): string =>
    `${kind ? `cell-${kind}` : ''} ${minor ? 'minor' : ''}`;

  if (rows.length === 0 && empty) {
    return empty;
  }

  return (
    <div class="table">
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
                      {column.cell(row)}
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
    </div>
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
