// Puts a refusal into the console's words. The broker writes one text for every client: a sentence with the cause, and
// then advice, which may be for the command line. Here a setting goes by the label of its field, and such advice loses its
// flag or command.

import { QUOTA_SETTINGS } from '../../settings/quota.js';
import { SUBSCRIPTION_SETTINGS } from '../../settings/subscription.js';
import { capitalize } from '../../settings/table.js';
import { TOPIC_SETTINGS } from '../../settings/topic.js';

/** As `quote` writes a user's text, which must stay as it is. */
const QUOTED = /"(?:[^"\\]|\\.)*"/;
const HYPHENATED_WORD = /(?<= )[a-z]+(?:-[a-z]+)+(?=[.,]?(?: |$))/;
const FLAG_OR_COMMAND = /(?:^|[ "])(?:--|towpath )[a-z]/;

/** The end of `Create it first with "towpath topic create".` What comes before it holds for the console too. */
const MEANS = /(?:,? with (?:--[a-z-]+|"towpath [^"]*")\.?|: towpath .*)$/;

/** No form can do this, and without it the user would not know who can. */
const NODE_SETTING = /start every node with --/i;

/** By the spelling of a setting's flag: `largest message` for `max-message-bytes`. */
const FIELD_LABELS = new Map(
  [TOPIC_SETTINGS, SUBSCRIPTION_SETTINGS, QUOTA_SETTINGS]
    .flatMap(({ settings }) => settings)
    .map(({ label, title, form }) => [label, (form.label ?? title).toLowerCase()]),
);

function replaceUnquoted(text: string, pattern: RegExp, replace: (found: string) => string): string {
  return text.replaceAll(new RegExp(`${QUOTED.source}|${pattern.source}`, 'g'), (found) =>
    found.startsWith('"') ? found : replace(found),
  );
}

/** Of "Do this, or do that.", the choices that can be put without the command line. */
function usableAdvice(sentence: string): string[] {
  if (!FLAG_OR_COMMAND.test(sentence)) {
    return [sentence];
  }

  if (NODE_SETTING.test(sentence)) {
    return ['Ask whoever runs the nodes to change their settings.'];
  }

  const choices = sentence
    .split(', or ')
    .map((choice) => choice.replace(MEANS, ''))
    .filter((choice) => !FLAG_OR_COMMAND.test(choice));

  return choices.length === 0 ? [] : [capitalize(choices.join(', or ')).replace(/\.?$/, '.')];
}

export function inConsoleWords(message: string): string {
  const labelled = replaceUnquoted(message, HYPHENATED_WORD, (word) => FIELD_LABELS.get(word) ?? word);
  const [cause, ...advice] = replaceUnquoted(labelled, /\. /, () => '.\n').split('\n');

  return [cause, ...advice.flatMap(usableAdvice)].join(' ');
}
