// Keeps a day of a node's figures in LevelDB. Keys begin with the hour, so that old ones go as one range.
//
//   figures/HOUR/SUBJECT/END-TIME/RUN   a towpath.internal.v1.Figures
//
// RUN is when the process first stored any, as one that restarts within a tick has two parts of it.

import { fromBinary, toBinary } from '@bufbuild/protobuf';
import type { Level } from 'level';
import { DAY_MS, HOUR_MS } from '../base/units.js';
import type { FigureStore, Subject } from '../broker/monitor/figures.js';
import { type Figures, FiguresSchema } from '../gen/towpath/internal/v1/history_pb.js';
import { AS_BYTES, hex, LAST } from './keys.js';

const PREFIX = 'figures/';

function hourOf(timeMs: number): number {
  return Math.floor(timeMs / HOUR_MS);
}

export class LevelFigureStore implements FigureStore {
  private run: string | undefined;
  private trimmedAtHour: number | undefined;

  constructor(
    private readonly database: Level,
    private readonly onFailedWrite?: () => void,
  ) {}

  append(all: ReadonlyMap<Subject, Figures>, wallMs: number): Promise<void> {
    return this.write(all, wallMs).catch((error: unknown) => {
      this.onFailedWrite?.();
      throw error;
    });
  }

  private async write(all: ReadonlyMap<Subject, Figures>, wallMs: number): Promise<void> {
    const batch = this.database.batch();

    this.run ??= wallMs.toString(36);

    for (const [subject, figures] of all) {
      const endTimeMs = Number(figures.endTimeMs);

      batch.put(
        `${PREFIX}${hex(hourOf(endTimeMs))}/${subject}/${hex(endTimeMs)}/${this.run}`,
        toBinary(FiguresSchema, figures),
        AS_BYTES,
      );
    }

    await batch.write();

    if (this.trimmedAtHour !== hourOf(wallMs)) {
      this.trimmedAtHour = hourOf(wallMs);
      await this.database.clear({ gt: PREFIX, lt: PREFIX + hex(hourOf(wallMs - DAY_MS)) });
    }
  }

  async *find(subject: Subject, fromTimeMs: number, toTimeMs: number): AsyncIterable<Figures> {
    for (let hour = hourOf(fromTimeMs); hour <= hourOf(toTimeMs); hour += 1) {
      const prefix = `${PREFIX}${hex(hour)}/${subject}/`;
      const range = { gt: prefix + hex(fromTimeMs), lt: prefix + LAST };

      for (const bytes of await this.database.values<string, Uint8Array>({ ...range, ...AS_BYTES }).all()) {
        yield fromBinary(FiguresSchema, bytes);
      }
    }
  }
}
