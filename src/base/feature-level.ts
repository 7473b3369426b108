// The feature levels. A level names what the nodes of a cluster may store and send to each other, so that a cluster can be
// upgraded one node at a time. docs/formats.md lists what each one adds.

export const FeatureLevel = {
  one: 1,
  two: 2,
} as const;

/** The highest level that this release supports. It supports all below it too. */
export const LATEST_LEVEL: number = FeatureLevel.two;

/** A message from before there were levels names none. */
export function levelFromWire(level: number): number {
  return Math.max(level, FeatureLevel.one);
}
