// What a producer believes about a topic. Each result corrects it.

export interface Route {
  readonly topic: string;

  /** By partition. 0 where none is known. */
  leaders: number[];
  maxMessageBytes: number;

  /** Set when the topic may have changed in a way that needs a lookup before the next send. */
  isOutdated: boolean;
}
