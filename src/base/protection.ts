// The protections that a running cluster can turn on one node at a time, and the stages on the way.
//
//   off  <->  optional  <->  required  <->  on
//
// Nodes link only if they are at most one stage apart. A node at `required` is as closed as one at `on`, and differs
// only in that it links with `optional`. So a cluster at `on` has no link to any node that is open, and needs no
// stored state to keep it so.

export const PROTECTIONS = ['secret', 'tls', 'access-control'] as const;

export type Protection = (typeof PROTECTIONS)[number];

export const PHASES = ['optional', 'required'] as const;

export type Phase = (typeof PHASES)[number];

/** Those that are between off and on. */
export type PhaseIn = Readonly<Partial<Record<Protection, Phase>>>;

export const STAGES = ['off', ...PHASES, 'on'] as const;

export type Stage = (typeof STAGES)[number];

/** As a sentence names each. */
export const PROTECTION_NAMES: Readonly<Record<Protection, string>> = {
  secret: 'the cluster secret',
  tls: 'TLS',
  'access-control': 'access control',
};

/** `isGiven` says whether the node has the files for it. */
export function stageOf(isGiven: boolean, phase: Phase | undefined): Stage {
  return phase ?? (isGiven ? 'on' : 'off');
}

/** Whether those who come without it are refused. */
export function isClosed(stage: Stage | undefined): boolean {
  return stage === 'required' || stage === 'on';
}
