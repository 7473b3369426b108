// A logger that keeps its lines for a test to look at. Children add to their parent's list.

import type { Logger } from '../../src/env/logger.js';

export type Level = 'debug' | 'info' | 'warn' | 'error';

export interface LogLine {
  readonly level: Level;
  readonly message: string;

  /** The line's own, over those of the logger and its parents. */
  readonly fields: Readonly<Record<string, unknown>>;
}

export class FakeLogger implements Logger {
  constructor(
    readonly lines: LogLine[] = [],
    private readonly fields: object = {},
    private readonly onLine: (line: LogLine) => void = () => {},
  ) {}

  debug(fields: object, message: string): void {
    this.add('debug', fields, message);
  }

  info(fields: object, message: string): void {
    this.add('info', fields, message);
  }

  warn(fields: object, message: string): void {
    this.add('warn', fields, message);
  }

  error(fields: object, message: string): void {
    this.add('error', fields, message);
  }

  child(fields: object): FakeLogger {
    return new FakeLogger(this.lines, { ...this.fields, ...fields }, this.onLine);
  }

  messagesAt(level: Level): string[] {
    return this.lines.filter((line) => line.level === level).map((line) => line.message);
  }

  private add(level: Level, fields: object, message: string): void {
    const line = { level, message, fields: { ...this.fields, ...fields } };

    this.lines.push(line);
    this.onLine(line);
  }
}
