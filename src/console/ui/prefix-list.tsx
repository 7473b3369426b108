// A list that is searched by the start of a name and read a page at a time, both by way of the URL.

import type { VNode } from 'preact';
import { type Data, useData } from '../data/use-data.js';
import { hrefWith, useQuery } from '../shell/router.js';
import { Button } from './button.js';
import { Empty, Loaded } from './loaded.js';
import { Card } from './page.js';
import { Pager } from './pager.js';
import { SearchBox } from './search-box.js';
import { type Column, Table } from './table.js';

const PAGE_SIZE = 25;

interface PageRequest {
  readonly prefix: string;
  readonly pageToken: string;
  readonly pageSize: number;
}

/** `within` is whatever else `load` depends on. */
export function usePrefixList<Page>(
  load: (request: PageRequest, options: { signal: AbortSignal }) => Promise<Page>,
  within?: string,
): Data<Page> {
  const prefix = useQuery('prefix');
  const pageToken = useQuery('page');

  return useData(
    (signal) => load({ prefix, pageToken, pageSize: PAGE_SIZE }, { signal }),
    [prefix, pageToken, within],
    { keep: true },
  );
}

interface PrefixListProps<Page, Row> {
  /** Such as `Users`. */
  readonly label: string;
  readonly data: Data<Page>;
  readonly rowsOf: (page: Page) => readonly Row[];
  readonly columns: readonly Column<Row>[];

  /** Default: the name. */
  readonly keyOf?: (row: Row) => string | number;

  /** For when there are none at all. */
  readonly empty?: VNode;
}

export function PrefixList<Page extends { nextPageToken: string }, Row extends { name: string }>({
  label,
  data,
  rowsOf,
  columns,
  keyOf = ({ name }) => name,
  empty,
}: PrefixListProps<Page, Row>): VNode {
  const isNarrowed = [useQuery('prefix'), useQuery('page')].some(Boolean);
  const nothingFound = (
    <Empty
      icon="search"
      title={`No ${label.toLowerCase()} found`}
      action={<Button href={hrefWith({ prefix: '' })}>Show all</Button>}
    >
      Search by the start of the name. Letter case counts.
    </Empty>
  );

  return (
    <Card flush>
      <div class="toolbar">
        <SearchBox label="Search by prefix" />
      </div>
      <Loaded data={data}>
        {(page) => (
          <>
            <Table
              {...{ label, columns, keyOf }}
              rows={rowsOf(page)}
              empty={(!isNarrowed && empty) || nothingFound}
            />
            <Pager rows={rowsOf(page)} next={page.nextPageToken} />
          </>
        )}
      </Loaded>
    </Card>
  );
}
