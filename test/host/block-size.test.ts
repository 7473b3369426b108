// Free space on a file system whose transfer size is not its block size.

import { statfsSync } from 'node:fs';
import { test } from 'tap';
import { needs, outputOf } from '../e2e/outside-programs.js';

const NEEDS_STRACE = needs('strace', 'strace -o /dev/null true');

test(
  'space is counted in the blocks of the file system, whatever its transfer size',
  NEEDS_STRACE,
  async (t) => {
    const root = t.testdir();
    const { blocks, bsize } = statfsSync(root);
    const program = `
    const { FileDisk } = await import(${JSON.stringify(new URL('../../src/host/file-disk.js', import.meta.url))});
    console.log(JSON.stringify(await new FileDisk(process.argv[1]).space()));`;

    // The kernel's answer begins with `f_type` and `f_bsize`. The second becomes 1 MiB, as on Docker Desktop's mounts.
    const fault = [
      '-e',
      'trace=statfs',
      '-e',
      'inject=statfs:poke_exit=@arg2=00000000000000000000100000000000',
    ];
    const node = [process.execPath, '--input-type=module', '--eval', program, root];
    const space = JSON.parse(await outputOf('strace', ['-f', '-o', '/dev/null', ...fault, ...node]));

    t.equal(space.totalBytes, blocks * bsize);
  },
);
