// How the benchmark's own servers are started as processes, and say where they listen.

import { fileURLToPath } from 'node:url';
import type { Sandbox } from './sandbox.js';

/** `name` is its path below `bench/`, without the extension. */
export function programPath(name: string): string {
  return fileURLToPath(new URL(`${name}.js`, import.meta.url));
}

/** Resolves with its port. */
export async function startProgram(sandbox: Sandbox, name: string, args: readonly string[]): Promise<string> {
  const server = sandbox.spawn(process.execPath, [programPath(name), ...args]);
  const [port] = await server.printed(/(?<=Listening on port )\d+(?=\.)/);

  return port;
}

/** For the program to call once it listens. */
export function announcePort(port: number): void {
  console.log(`Listening on port ${port}.`);
}
