// A text that is not of the form that was asked for.

import { quote, TowpathError } from './error.js';

export class ParseError extends TowpathError {
  readonly #predicate: string;

  /** `expected` is a noun with its article, such as "a size". */
  constructor(text: string, expected: string, advice: string) {
    const predicate = `is not ${expected}. ${advice}`;

    super('INVALID_ARGUMENT', `${quote(text)} ${predicate}`);
    this.#predicate = predicate;
  }

  /** For a caller that has shown the text already. */
  get messageWithoutText(): string {
    return `It ${this.#predicate}`;
  }
}
