// What narrows a list of messages: a partition, where to go back from, a key and a tag. It lives in the URL.

import type { MessageInitShape } from '@bufbuild/protobuf';
import type { VNode } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import type { ListMessagesRequestSchema } from '../../gen/towpath/v1/browse_pb.js';
import { setQuery, useUrl } from '../shell/router.js';
import { Button } from '../ui/button.js';
import { OFFSET, parseOffset, parseTime, timeTextOf } from '../ui/field-text.js';
import { partitionOptions, SelectField, TextField } from '../ui/fields.js';
import { Form, useForm } from '../ui/form.js';

const NO_FILTER = { partition: '', offset: '', time: '', key: '', tag: '' };

export type Filter = typeof NO_FILTER;

/** What a hand-edited URL has in place of a number or a time is left out. */
export function useFilter(): Filter {
  const { searchParams } = useUrl();
  const read = (name: string, isSound: (text: string) => boolean = () => true): string =>
    [searchParams.get(name) ?? ''].find(isSound) ?? '';

  return {
    partition: read('partition', (text) => /^\d{1,4}$/.test(text)),
    offset: read('offset', (text) => OFFSET.test(text)),
    time: read('time', (text) => !Number.isNaN(Date.parse(text))),
    key: read('key'),
    tag: read('tag'),
  };
}

/** `allowedTags` are those that the caller's grant holds it to. */
export function requestOf(
  { partition, offset, time, key, tag }: Filter,
  allowedTags: string[],
): MessageInitShape<typeof ListMessagesRequestSchema> {
  return {
    partition: partition === '' ? undefined : Number(partition),
    key: key === '' ? undefined : new TextEncoder().encode(key),
    tags: tag === '' ? allowedTags : [tag],
    ...(time !== '' && { until: { case: 'timeMs', value: BigInt(Date.parse(time)) } }),
    ...(offset !== '' && { until: { case: 'offset', value: BigInt(offset) } }),
  };
}

interface FilterFormProps {
  readonly filter: Filter;
  readonly partitionCount: number;
  readonly allowedTags: readonly string[];

  /** Called when the filter is applied unchanged. */
  readonly onSame: () => unknown;
}

export function FilterForm({ filter, partitionCount, allowedTags, onSame }: FilterFormProps): VNode {
  const initial = {
    ...filter,
    from: filter.offset ? 'offset' : filter.time ? 'time' : 'newest',
    time: timeTextOf(filter.time ? Date.parse(filter.time) : Date.now()),
  };
  const form = useForm(initial, {
    check: {
      offset: (text, { from }) => from === 'offset' && parseOffset(text),
      time: (text, { from }) => from === 'time' && parseTime(text),
    },

    submit({ from, partition, key, tag, ...typed }) {
      const before = location.href;

      // The field has whole seconds, and the user means all of that second.
      const time = from === 'time' ? new Date(Date.parse(typed.time) + 999).toISOString() : '';
      const offset = from === 'offset' ? typed.offset.trim() : '';

      setQuery({ partition, offset, time, key, tag: tag.trim(), ...(from !== 'newest' && { live: '' }) });

      if (location.href === before) {
        onSame();
      }
    },
  });
  const { field, values } = form;
  const partitions = partitionOptions(partitionCount);
  const search = useRef<HTMLButtonElement>(null);

  useLayoutEffect(() => form.reset(initial), [JSON.stringify(filter)]);

  // The button goes with the filter.
  const clear = (): void => {
    search.current?.focus();
    setQuery(NO_FILTER);
  };

  return (
    <Form form={form}>
      <div class="filters" role="search">
        <SelectField
          {...field('from')}
          label="Back from"
          options={[
            ['newest', 'The newest'],
            ['offset', 'An offset'],
            ['time', 'A time'],
          ]}
        />
        {values.from === 'offset' && <TextField {...field('offset')} label="Offset" />}
        {values.from === 'time' && <TextField {...field('time')} label="Time" type="datetime-local" />}
        <SelectField {...field('partition')} label="Partition" options={[['', 'All'], ...partitions]} />
        <TextField {...field('key')} label="Key" placeholder="Any" />
        {allowedTags.length === 0 ? (
          <TextField {...field('tag')} label="Tag" placeholder="Any" />
        ) : (
          <SelectField
            {...field('tag')}
            label="Tag"
            options={[['', 'Any of yours'], ...allowedTags.map((tag) => [tag, tag] as const)]}
          />
        )}
        <div class="row">
          <button ref={search} type="submit" class="button">
            Search
          </button>
          {Object.values(filter).some(Boolean) && (
            <Button kind="quiet" onClick={clear}>
              Clear
            </Button>
          )}
        </div>
      </div>
    </Form>
  );
}
