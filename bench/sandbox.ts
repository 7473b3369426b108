// The server processes, ports and data folder of one run, and the promise that none of them outlives it.

import { type ChildProcess, spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { TowpathError } from '../src/base/error.js';
import { systemClock } from '../src/base/system.js';
import { KIB } from '../src/base/units.js';
import { Condition, linkSignals, sleep, throwIfAborted, timedOut } from '../src/base/wait.js';
import { findFreePorts } from '../src/cli/serve/free-ports.js';

export const LOOPBACK = '127.0.0.1';

const KEPT_OUTPUT_CHARACTERS = 16 * KIB;
const SHOWN_OUTPUT_LINES = 10;
const POLL_MS = 25;

export interface Server {
  /** NaN if the program could not be started, which aborts the sandbox. */
  readonly processId: number;

  /** Resolves once the process has printed something that matches. */
  printed(pattern: RegExp): Promise<RegExpExecArray>;

  /** Sends the signal, by default SIGKILL, and resolves once the process is gone. The sandbox goes on. */
  kill(signal?: NodeJS.Signals): Promise<void>;
}

export class Sandbox {
  readonly folder: string;

  /** Aborted with the parent signal, when a server exits by itself, and at the end. */
  readonly signal: AbortSignal;

  private readonly link: ReturnType<typeof linkSignals>;
  private readonly children = new Set<ChildProcess>();
  private readonly exits: Promise<void>[] = [];
  private readonly closers: (() => unknown)[] = [];

  constructor(parentFolder: string, parentSignal: AbortSignal) {
    this.folder = mkdtempSync(join(parentFolder, 'towpath-bench-'));
    this.link = linkSignals([parentSignal]);
    this.signal = this.link.scope.signal;

    // For an uncaught exception, which skips `close`.
    process.once('exit', this.destroy);
  }

  /** Of the living, in the order in which they were started. */
  get processIds(): number[] {
    return [...this.children].flatMap((child) => child.pid ?? []);
  }

  spawn(command: string, args: readonly string[], extraEnv: Readonly<Record<string, string>> = {}): Server {
    throwIfAborted(this.signal);

    // The settings of the user's own broker must not reach these.
    const env = Object.fromEntries(
      Object.entries(process.env).filter(([name]) => !name.startsWith('TOWPATH_')),
    );
    const child = spawn(command, args, { env: { ...env, ...extraEnv }, stdio: ['ignore', 'pipe', 'pipe'] });
    const hasPrinted = new Condition();
    let output = '';
    let isExitWanted = false;

    function keep(text: string): void {
      output = (output + text).slice(-KEPT_OUTPUT_CHARACTERS);
      hasPrinted.notify();
    }

    child.stdout.setEncoding('utf8').on('data', keep);
    child.stderr.setEncoding('utf8').on('data', keep);
    child.on('error', (error) => keep(error.message));

    const exit = new Promise<void>((resolve) => {
      child.once('close', (code, killedBy) => {
        const lastLines = output.trimEnd().split('\n').slice(-SHOWN_OUTPUT_LINES).join('\n');
        const message = `A server (${basename(command)}) exited with ${killedBy ?? code}:\n${lastLines}`;

        if (!isExitWanted) {
          this.link.scope.abort(new TowpathError('INTERNAL', message));
        }

        this.children.delete(child);
        resolve();
      });
    });

    this.children.add(child);
    this.exits.push(exit);

    return {
      processId: child.pid ?? NaN,

      printed: async (pattern) => {
        await hasPrinted.until(() => pattern.test(output), this.signal);

        return pattern.exec(output) as RegExpExecArray;
      },

      kill: (signal = 'SIGKILL') => {
        isExitWanted = true;
        child.kill(signal);

        return exit;
      },
    };
  }

  /** Repeats an attempt that fails while servers are starting. */
  async eventually<T>(attempt: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await attempt();
      } catch (failure) {
        await sleep(systemClock, POLL_MS, this.signal).catch((reason: TowpathError) => {
          throw reason.reason === 'TIMED_OUT' ? timedOut(TowpathError.from(failure)) : reason;
        });
      }
    }
  }

  /** Has a client closed at the end. */
  onClose(close: () => unknown): void {
    this.closers.push(close);
  }

  async close(): Promise<void> {
    this.link.release();

    // A client that cannot close cleanly must not hide the failure that broke it.
    const closed = Promise.allSettled(this.closers.map(async (close) => close()));

    this.kill();
    await Promise.all([closed, ...this.exits]);
    this.destroy();
  }

  /** Their data is about to be deleted, so there is nothing to gain from a clean stop. */
  private kill(): void {
    this.children.forEach((child) => child.kill('SIGKILL'));
  }

  private readonly destroy = (): void => {
    process.off('exit', this.destroy);
    this.kill();
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  };
}

/** Distinct `host:port` addresses on loopback that were free a moment ago. */
export async function freeAddresses(count: number): Promise<string[]> {
  return (await findFreePorts(count)).map((port) => `${LOOPBACK}:${port}`);
}
