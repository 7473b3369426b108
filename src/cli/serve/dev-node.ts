// The program of each process that `towpath dev` starts. Its channel to the parent closes however the parent
// ends, SIGKILL included, and that stops the node.

import { rm, rmdir } from 'node:fs/promises';
import { dirname } from 'node:path';
import { messageOf } from '../../base/error.js';
import { linkSignals } from '../../base/wait.js';
import { loadConfig } from '../../server/config/config.js';
import { ListenError } from '../../server/ports.js';
import type { NodePlan, NodeReport } from './dev-cluster.js';
import { interruptSignal } from '../terminal/interrupt.js';
import { survivePipeErrors } from '../terminal/output.js';
import { runNode } from './run-node.js';

/** With its parent gone, nothing else would end a node that cannot close. */
const ORPHAN_PATIENCE_MS = 5000;

const { flags, isTemporary } = JSON.parse(process.argv[2] ?? '') as NodePlan;
const { scope: stop } = linkSignals([interruptSignal()]);

function report(message: NodeReport): Promise<void> {
  return new Promise((resolve) => void process.send?.(message, () => resolve()));
}

function onOrphaned(): void {
  stop.abort();
  setTimeout(() => process.exit(1), ORPHAN_PATIENCE_MS);
}

survivePipeErrors();

if (process.connected) {
  process.once('disconnect', onOrphaned);
} else {
  onOrphaned();
}

try {
  const config = await loadConfig({ flags, variables: {} });

  await runNode(config, stop.signal, ({ address, httpAddress }) => void report({ address, httpAddress }));
} catch (error) {
  // The daemon's advice names the flags of `serve`.
  const failure =
    error instanceof ListenError ? new ListenError(error.address, '--port', error.cause) : error;

  await report({ failure: messageOf(failure) });
  process.exitCode = 1;
}

// A parent that was killed cannot clean up. The last node to go finds the shared directory empty.
if (isTemporary && !process.connected) {
  await rm(flags.dataDir, { recursive: true, force: true });
  await rmdir(dirname(flags.dataDir)).catch(() => {});
}

process.exit();
