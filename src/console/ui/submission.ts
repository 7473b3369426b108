// What makes it safe to press a button again after its answer was lost.

export interface Submission {
  /** For the call, which the broker then carries out only once. */
  readonly requestId: string;

  /** When the button was first pressed. */
  readonly startMs: number;

  /** Whether an earlier attempt may have taken effect. */
  readonly isRepeat: boolean;
}

/** `crypto.randomUUID` is missing from pages that come over plain HTTP. */
export function newSubmission(): Submission {
  const requestId = crypto.getRandomValues(new Uint32Array(4)).join('-');

  return { requestId, startMs: Date.now(), isRepeat: false };
}
