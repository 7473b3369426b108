// Reads `--phase-in`.

import { quote, TowpathError } from '../../base/error.js';
import { type Phase, type PhaseIn, PHASES, type Protection, PROTECTIONS } from '../../base/protection.js';

export function parsePhaseIn(entries: readonly string[]): PhaseIn {
  const phaseIn: Partial<Record<Protection, Phase>> = {};

  for (const entry of entries.filter((text) => text.trim() !== '')) {
    const [name, value, ...rest] = entry.split('=').map((part) => part.trim().toLowerCase());
    const protection = PROTECTIONS.find((candidate) => candidate === name);
    const phase = PHASES.find((candidate) => candidate === value);

    if (protection === undefined || phase === undefined || rest.length > 0) {
      throw new TowpathError(
        'INVALID_SETTING',
        `${quote(entry)} is not a phase. Write one of ${PROTECTIONS.join(', ')}, and then =optional or =required.`,
      );
    }

    if (protection in phaseIn) {
      throw new TowpathError('INVALID_SETTING', `${protection} is given twice. Give it one phase.`);
    }

    phaseIn[protection] = phase;
  }

  return phaseIn;
}
