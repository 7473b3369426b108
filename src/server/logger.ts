// The daemon's log: JSON lines on stderr, or text for people when that is a terminal.

import { pino, stdTimeFunctions } from 'pino';
import { isColorSupported, prettyFactory } from 'pino-pretty';
import type { Logger } from '../env/logger.js';
import type { LogLevel } from './config/settings.js';
import { LogStream } from './log-stream.js';

export function createLogger(level: LogLevel): Logger {
  const options = {
    level,
    base: { pid: process.pid },
    timestamp: stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };

  // Opening `process.stderr` also makes a pipe non-blocking, so that a reader who stalls cannot freeze the node.
  const { fd, isTTY } = process.stderr;
  const format = isTTY
    ? prettyFactory({ colorize: isColorSupported, singleLine: true, ignore: 'pid' })
    : (line: string): string => line;
  const stream = new LogStream(fd, (lines) =>
    logger.error({ lines }, 'Lines of this log were dropped, since stderr did not take them'),
  );
  const logger: Logger = pino(options, { write: (line) => stream.write(format(line)) });

  process.once('exit', () => stream.flushBeforeExit());

  return logger;
}
