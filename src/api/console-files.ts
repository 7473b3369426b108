// Serves the console's bundle: one page at the URL of every view, and the files that it names.

import { readFile } from 'node:fs/promises';
import type { FastifyInstance, FastifyReply } from 'fastify';

/** The path also holds from the bundled command in `cli/`, so long as this file is as deep as that. */
const BUNDLE = new URL('../console/', import.meta.url);

/** The first level of each view's URL. Any other path is the API's, and gets its errors. */
const SECTIONS = [
  'topics',
  'new-topic',
  'subscriptions',
  'groups',
  'applications',
  'quotas',
  'users',
  'roles',
  'audit',
];

const ASSET_NAME = /^[\w-]+\.(\w+)$/;
const ASSET_TYPES = new Map([
  ['js', 'text/javascript; charset=utf-8'],
  ['css', 'text/css; charset=utf-8'],
  ['svg', 'image/svg+xml'],
  ['woff2', 'font/woff2'],
]);

const PAGE_HEADERS = {
  'content-type': 'text/html; charset=utf-8',
  'cache-control': 'no-cache',
  'referrer-policy': 'same-origin',
  'content-security-policy': [
    "default-src 'none'",
    ...['script', 'style', 'img', 'font', 'connect'].map((kind) => `${kind}-src 'self'`),
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",

    // With no policy to make them, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join('; '),
};

async function sendFile(reply: FastifyReply, path: string, headers: Record<string, string>): Promise<void> {
  try {
    const content = await readFile(new URL(path, BUNDLE));

    await reply.headers(headers).send(content);
  } catch (error) {
    if (!['ENOENT', 'ENAMETOOLONG'].includes((error as NodeJS.ErrnoException).code ?? '')) {
      throw error;
    }

    reply.callNotFound();
  }
}

export function addConsolePages(app: FastifyInstance): void {
  for (const path of ['/', ...SECTIONS.flatMap((section) => [`/${section}`, `/${section}/*`])]) {
    app.get(path, (_, reply) => sendFile(reply, 'index.html', PAGE_HEADERS));
  }
}

/** They are the same on every node, and need no guard. A page whose calls are refused needs its script to say so. */
export function addConsoleAssets(app: FastifyInstance): void {
  app.get<{ Params: { name: string } }>('/assets/:name', async ({ params: { name } }, reply) => {
    const type = ASSET_TYPES.get(ASSET_NAME.exec(name)?.[1] ?? '');

    if (type === undefined) {
      return reply.callNotFound();
    }

    // A file's name has a hash of its content.
    return sendFile(reply, `assets/${name}`, {
      'content-type': type,
      'cache-control': 'public, max-age=31536000, immutable',
    });
  });
}
