// The refusal of a setting of a topic, a subscription or a grant.

import { TowpathError } from '../base/error.js';

export function invalidSetting(message: string): TowpathError {
  return new TowpathError('INVALID_SETTING', message);
}
