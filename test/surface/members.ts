// The methods and fields of an entry point's exported types, from the declarations that the package ships.

import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parsers } from 'prettier/plugins/typescript';

const filesByPath = new Map();

export function fileAt(path: string) {
  if (!filesByPath.has(path)) {
    const source = readFileSync(path, 'utf8');
    const { body, comments } = parsers.typescript.parse(source, { filepath: path });

    filesByPath.set(path, { source, statements: body, comments });
  }

  return filesByPath.get(path);
}

/** Follows imports and exports to a name's declaration. Nothing if that is not ours. */
export function find(name: string, path: string) {
  for (const statement of fileAt(path).statements) {
    const node = statement.declaration ?? statement;
    const link = statement.specifiers?.find(({ exported, local }) => (exported ?? local).name === name);

    if (node.id?.name === name) {
      return { node, statement, path };
    }

    if (node.type === 'VariableDeclaration' && node.declarations[0].id.name === name) {
      return { node: node.declarations[0].id, statement, path };
    }

    if (link !== undefined && statement.source?.value.startsWith('.')) {
      const target = join(dirname(path), statement.source.value.replace(/\.js$/, '.d.ts'));

      return find((link.imported ?? link.local).name, target);
    }
  }

  return undefined;
}

function literalsOf(node): string[] {
  return (node.types ?? [node]).map(({ literal }) => literal?.value);
}

/** Each has its name, its node and the path of its file. An overloaded method comes once for each signature. */
export function membersOfReference(name: string, [subject, keys] = [], path: string) {
  switch (name) {
    case 'Pick':
      return membersOf(subject, path).filter((member) => literalsOf(keys).includes(member.name));
    case 'Omit':
      return membersOf(subject, path).filter((member) => !literalsOf(keys).includes(member.name));
    case 'Given':
    case 'Shown':
      // These have a member for each row of `typeof` a table.
      return membersOfReference(subject.exprName.name, [], path);
    default: {
      const found = find(name, path);

      // One such as `Partial` has the members of its argument.
      return found ? membersOf(found.node, found.path) : membersOf(subject, path);
    }
  }
}

function membersOf(node, path: string) {
  if (node === undefined) {
    return [];
  }

  const reference = node.typeName ?? node.expression;

  if (reference !== undefined) {
    return membersOfReference(reference.name, node.typeArguments?.params, path);
  }

  const own = (node.body?.body ?? node.members ?? [])
    .filter(
      ({ key, kind, accessibility }) =>
        key?.type === 'Identifier' && kind !== 'constructor' && !accessibility,
    )
    .map((member) => ({ name: member.key.name, node: member, path }));
  const parts = [node.constraint ?? node.typeAnnotation, ...(node.types ?? []), ...(node.extends ?? [])];

  return [
    ...own,
    ...parts.flatMap((part) => membersOf(part, path)),
    ...(node.superClass ? membersOfReference(node.superClass.name, [], path) : []),
  ];
}

export function membersOfExport(name: string, entryPath: string): string[] {
  return [...new Set(membersOfReference(name, [], entryPath).map((member) => member.name))];
}
