#!/usr/bin/env node
// The `towpath` executable. It is CommonJS because the size of libuv's thread pool must be set before the pool's
// first use, and the ES module loader would use it to read this file.

// With the default of four threads, a few slow fsyncs would hold up every vote and read.
process.env.UV_THREADPOOL_SIZE ||= '16';

void import('./main.js').then(({ main }) => main(process.argv));
