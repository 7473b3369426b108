// Makes the error of a failed delivery fit to keep. A handler or a receiver may quote anything in it, and it is stored
// in retries, dead letters, traces and log topics, so it is masked as the message's topic is.

import type { MetadataState } from '../metadata/state.js';
import { Masker } from './masker.js';

/** More is inspected than is kept, so that a document which would be cut short is still masked exactly. */
const MAX_INSPECTED_LENGTH = 4096;
const MAX_KEPT_LENGTH = 512;

/** A topic's list is replaced, and never changed. */
const maskers = new WeakMap<readonly string[], Masker>();

/** The topic is the one that the message was published to. A redriven letter's may have been deleted since. */
export function storableError(state: MetadataState, topic: string, error: string): string {
  const fields = (state.topicsByName.get(topic) ?? state.topicAbove(topic))?.maskedFields ?? [];
  let text = error.slice(0, MAX_INSPECTED_LENGTH);

  if (fields.length > 0 && text !== '') {
    const masker = maskers.get(fields) ?? new Masker(fields);

    maskers.set(fields, masker);
    text = masker.maskText(text);
  }

  return text.slice(0, MAX_KEPT_LENGTH);
}
