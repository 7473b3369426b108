// Loaded before each file of a whole test run. tap follows every promise with an async hook, only to tell which test a
// stray exception came from, and that takes a fifth of a simulated test's time. Such an exception still fails its file.

const asyncHooks = require('node:async_hooks');

asyncHooks.createHook = () => ({ enable() {}, disable() {} });
