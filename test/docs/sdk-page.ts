// The entries of docs/sdk-reference.md, as they follow from the declarations that the package ships and their comments.

import { join } from 'node:path';
import { ROOT } from '../e2e/outside-programs.js';
import { fileAt, find, membersOfReference } from '../surface/members.js';
import { pageWith, tableOf } from './generated-parts.js';

export const SDK_PAGE = 'docs/sdk-reference.md';

/** An export that is not named here goes into a last section, in the order of the alphabet. */
const SECTIONS = {
  Connecting: 'connect ConnectOptions TlsOptions Client CallOptions',
  Sending:
    'Producer ProducerOptions RecordInput RecordOf HeaderInput SendOptions SendResult ScheduledResult Durability Transaction',
  Reading: 'Reader ReadOptions Position PartitionPositions Message MessageBatch Header NULL_HEADER_VALUE',
  Subscribing:
    'Subscriber SubscribeOptions RunOptions DeliveredMessage DeliveredBatch NackOptions Assignment',
  Administering: 'Admin Access',
  Errors: 'TowpathError Reason Outcome OffsetRange SchemaIssue',
  Testing: 'startBroker TestBrokerOptions TestBroker TestClock',
};

/** The path of the entry point that exports each name. */
function exportedNames(): Map<string, string> {
  const entries = ['client', 'testing'].map((folder) => join(ROOT, 'dist', folder, 'index.d.ts'));

  return new Map(
    entries.flatMap((path) =>
      fileAt(path)
        .statements.filter(({ type }) => type === 'ExportNamedDeclaration')
        .flatMap(({ declaration, specifiers }) => [
          declaration?.id,
          ...specifiers.map(({ exported }) => exported),
        ])
        .flatMap((id) => (id ? [[id.name, path] as const] : [])),
    ),
  );
}

/** As a caller thinks of it, without what only the compiler needs. */
function textOf(node, path: string): string {
  return fileAt(path)
    .source.slice(...node.range)
    .replaceAll(/\/\*\*.*?\*\//gs, '')
    .replaceAll(/\s+/g, ' ')
    .replaceAll(/readonly |import\("[^"]+"\)\./g, '')
    .replaceAll(/(\?: [^;,]*?) \| undefined/g, '$1')
    .replaceAll(/\w*Record\w*<InputOf<Schema, Value>>/g, 'RecordOf<Value>')
    .replaceAll(/(In|Out)putOf<Schema, (Value|RawValue|RecordInput\['value'\])>/g, 'Value')
    .replaceAll(/<Schema(, Value)?>/g, '')
    .replaceAll(/\bData\b/g, 'string | Uint8Array')
    .replaceAll(/\bNames\b/g, '{ topic: string; name: string }')
    .replaceAll(' } & { ', '; ')
    .replaceAll('; }', ' }');
}

function commentOn(node, path: string): string {
  const { source, comments } = fileAt(path);
  const comment = comments.findLast(({ range }) => range[1] <= node.range[0]);
  const isAttached =
    comment?.value.startsWith('*') && source.slice(comment.range[1], node.range[0]).trim() === '';

  return isAttached
    ? comment.value
        .replaceAll(/^\s*\* ?/gm, '')
        .replaceAll(/\s+/g, ' ')
        .trim()
    : '';
}

function table(headings: string[], rows: string[][]): string {
  return rows.length === 0 ? '' : tableOf(headings, rows);
}

/** A method, or a getter that gives a function. */
function functionOf(node) {
  const type = node.kind === 'get' ? node.value.returnType.typeAnnotation : (node.value ?? node);

  return type.params === undefined ? undefined : type;
}

function signatureOf(name: string, { params, returnType }, path: string): [call: string, result: string] {
  const call = `${name}(${params.map((parameter) => textOf(parameter, path)).join(', ')})`;

  return [`\`${call}\``, `\`${textOf(returnType.typeAnnotation, path)}\``];
}

function fieldRow({ name, node, path }): string[] {
  const type = textOf((node.typeAnnotation ?? node.value.returnType)?.typeAnnotation ?? node.value, path);
  const [meaning, usual = ''] = commentOn(node, path).split(/ ?Default: (?!.*\. )/);
  const shown = node.optional ? type.replace(/ \| undefined$/, '').replace(/^\((\(.*)\)$/, '$1') : type;

  return [`\`${name}${node.optional ? '?' : ''}\``, `\`${shown}\``, usual.replace(/\.$/, ''), meaning];
}

function tablesOf(members): string[] {
  const calls = members
    .filter(({ name, node }, place) => functionOf(node) && members[place - 1]?.name !== name)
    .map(({ name, node, path }) => [...signatureOf(name, functionOf(node), path), commentOn(node, path)]);
  const fields = members.filter(({ node }) => !functionOf(node)).map(fieldRow);
  const headings = ['Field', 'Type', 'Default', 'Meaning'];
  const withoutEmptyColumns = (row) =>
    row.filter((_, column) => fields.some((cells) => cells[column] !== ''));

  return [
    table(withoutEmptyColumns(headings), fields.map(withoutEmptyColumns)),
    table(['Call', 'Returns', 'Meaning'], calls),
  ];
}

function entryOf(name: string, exported: Map<string, string>): string {
  const { node, statement, path } = find(name, exported.get(name));
  const parents = [node.superClass, ...(node.extends ?? []).map(({ expression }) => expression)]
    .map((parent) => parent?.name)
    .filter((parent) => exported.has(parent));
  const inherited = parents
    .flatMap((parent) => membersOfReference(parent, [], path))
    .map((member) => member.node);
  const hasBody = node.body !== undefined || node.typeAnnotation?.type === 'TSTypeReference';
  const members = (hasBody ? membersOfReference(name, [], path) : []).filter(
    (member) => !inherited.includes(member.node),
  );
  const isSetting = (member) => /[\\/]dist[\\/]settings[\\/]/.test(member.path);
  const settingsPage = /Quota/.test(name) ? 'quotas.md' : 'settings.md';
  const isAlias = node.type === 'TSTypeAliasDeclaration' && members.length === 0;
  const alias = isAlias ? `\`${textOf(node.typeAnnotation, path)}\`` : undefined;
  const definition = node.params ? signatureOf(name, node, path).join(' returns ') : alias;

  return [
    `### ${name}`,
    !definition?.includes('typeof') && definition,
    [
      commentOn(statement, path),
      parents.length > 0
        ? `It has all the members of ${parents.map((parent) => `[${parent}](#${parent.toLowerCase()})`).join(' and ')}.`
        : '',
      members.some(isSetting) ? `It has a field for each of [these settings](${settingsPage}).` : '',
    ]
      .join(' ')
      .trim(),
    ...tablesOf(members.filter((member) => !isSetting(member))),
  ]
    .filter(Boolean)
    .join('\n\n');
}

export function sdkPage(): Promise<string> {
  const exported = exportedNames();
  const named = Object.entries(SECTIONS).map(([title, names]) => [title, names.split(' ')] as const);
  const others = [...exported.keys()].filter((name) => !named.some(([, names]) => names.includes(name)));
  const sections = [...named, ['Other types', others.toSorted()] as const].flatMap(([title, names]) => [
    `## ${title}`,
    ...names.map((name) => entryOf(name, exported)),
  ]);

  return pageWith(SDK_PAGE, { exports: sections.join('\n\n') });
}
