// The daemon's log: JSON lines on stderr, or text for people when that is a terminal.

import { destination, pino, stdTimeFunctions } from 'pino';
import { build as prettyDestination } from 'pino-pretty';
import type { Logger } from '../env/logger.js';
import type { LogLevel } from './config-settings.js';

const STDERR = 2;

export function createLogger(level: LogLevel): Logger {
  const options = {
    level,
    base: { pid: process.pid },
    timestamp: stdTimeFunctions.isoTime,
    formatters: { level: (label: string) => ({ level: label }) },
  };

  // Both streams write synchronously, so that the last lines before an exit are not lost.
  const stream = process.stderr.isTTY
    ? prettyDestination({ destination: STDERR, sync: true, singleLine: true, ignore: 'pid' })
    : destination({ dest: STDERR, sync: true });

  return pino(options, stream);
}
