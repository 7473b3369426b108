// For checking that the benchmark leaves no process or folder behind.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export function temporaryFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), 'towpath-test-'));

  t.teardown(() => rmSync(folder, { recursive: true, force: true }));

  return folder;
}

export function isRunning(processId) {
  try {
    return process.kill(processId, 0);
  } catch {
    return false;
  }
}
