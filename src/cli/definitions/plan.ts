// Finds the calls that bring a cluster to what a file says, by making them in a rehearsal.
//
// Each round goes through the sections, and takes a step for each thing that differs. A step that is refused is tried
// again in the next round, since a later one may have made its log topic, or freed a quota. What a step brings about by the
// way, as a new owner does to grants, is put right there too. What is still refused when nothing moves is a mistake.

import { TowpathError } from '../../base/error.js';
import { ROOT } from '../../base/topic-name.js';
import type { SectionName, Values } from '../../offline/catalog.js';
import type { Step } from '../../offline/rehearsal.js';
import {
  defaultsOf,
  differing,
  impliedManage,
  isImplied,
  ownFieldsOf,
  type Surroundings,
} from './defaults.js';
import type { Entry } from './entries.js';
import type { Mistakes } from './mistakes.js';
import { referencesOf, valuesOf } from './references.js';
import {
  byKey,
  type Definitions,
  inWords,
  keyOf,
  OWNERSHIP,
  pick,
  type Section,
  SECTIONS,
} from './sections.js';
import { definitionsIn, type Survey } from './survey.js';

/** A topic begins with the limits and the grants that are meant for it. */
const PUT_ORDER: readonly SectionName[] = [
  'applications',
  'roles',
  'quotas',
  'grants',
  'topics',
  'subscriptions',
];

/** These come last, so that a subscription which replaces another misses nothing. */
const DELETE_ORDER: readonly SectionName[] = [
  'subscriptions',
  'topics',
  'grants',
  'quotas',
  'roles',
  'applications',
];
const ONLY_FOR_ADMINS: readonly SectionName[] = ['applications', 'roles', 'quotas'];
const MAX_STEPS_EACH = 8;

/** Steps that can be made side by side. */
export type Stage = readonly Step[];

/**
 * The lowest goes first. A topic masks its fields before it gets subtopics, and a grant that shuts out of a subtree is
 * there whenever the wider one above it is.
 */
function rankOf({ section, action, values }: Step): number {
  const name = (section === 'topics' ? values.name : section === 'grants' ? values.topic : undefined) ?? ROOT;
  const depth = name === ROOT ? 0 : name.split('.').length;

  return (section === 'topics') === (action === 'delete') ? -depth : depth;
}

function maskingBoth(wanted: Values, current: Values): Values {
  const exempt = current.exemptSubtopics as string[];

  return {
    ...wanted,
    sensitiveFields: [...new Set([wanted.sensitiveFields, current.sensitiveFields].flat())],
    exemptSubtopics: (wanted.exemptSubtopics as string[]).filter((name) => exempt.includes(name)),
  };
}

export class Planner {
  private readonly stages: Step[][] = [];
  private readonly stepCounts = new Map<string, number>();
  private readonly refusals = new Map<Step, string>();
  private readonly surroundings: Surroundings;

  /** Not until all else is there, so that a field which moves from one topic's list to another's is masked throughout. */
  private mayUnmask = false;

  constructor(
    private readonly file: Definitions<Entry>,
    private readonly survey: Survey,
    private readonly prune: boolean,
  ) {
    this.surroundings = {
      nodeCount: survey.nodeCount,
      topics: new Map([...(prune ? [] : survey.definitions.topics), ...valuesOf(file.topics)]),
      grants: valuesOf(file.grants),
    };
  }

  /** Leaves the survey's rehearsal as the cluster will be. */
  plan(mistakes: Mistakes): Stage[] {
    const put = (): void => PUT_ORDER.forEach((name) => this.take(this.putsOf(SECTIONS[name])));

    this.repeat(put);
    this.mayUnmask = true;

    this.repeat(() => {
      this.repeat(put);
      (this.prune ? DELETE_ORDER : []).forEach((name) => this.take(this.deletesOf(SECTIONS[name])));
    });

    this.report(mistakes);

    return this.stages;
  }

  /** Until a round takes no step. */
  private repeat(round: () => void): void {
    let stageCount: number;

    do {
      stageCount = this.stages.length;
      this.refusals.clear();
      round();
    } while (this.stages.length > stageCount);
  }

  private current(section: Section): Map<string, Values> {
    return byKey(section, this.survey.rehearsal.list(section.name));
  }

  private putsOf(section: Section): Step[] {
    const current = this.current(section);

    return [...this.file[section.name]]
      .filter(([, { isBroken }]) => !isBroken)
      .flatMap(([key, { values }]) => this.putOf(section, values, current.get(key)) ?? []);
  }

  private putOf(section: Section, given: Values, current: Values | undefined): Step | undefined {
    const { name, names, settings } = section;
    const whole: Values = { ...defaultsOf(section, given, current, this.surroundings), ...given };
    const wanted = name === 'topics' && current && !this.mayUnmask ? maskingBoth(whole, current) : whole;

    if (current === undefined) {
      // A call cannot give an empty name, and the broker knows best how many nodes it has.
      const fields = settings.filter((field) =>
        field.name === 'replicas' ? 'replicas' in given : wanted[field.name] !== '',
      );

      return { section: name, action: 'create', values: pick([...names, ...fields], wanted) };
    }

    // The broker says why it cannot become so.
    if (current.durable === false) {
      return { section: name, action: 'alter', values: { ...pick(names, given), durable: true } };
    }

    const compared = (values: Values): Values =>
      name === 'topics' ? { ...values, sensitiveFields: ownFieldsOf({ ...current, ...values }) } : values;
    const changed = differing(settings, compared(wanted), compared(current));

    // A grant and a quota are replaced whole. A new owner or log topic would otherwise bring defaults of its own.
    const sent = [
      ...(name === 'grants' || name === 'quotas' ? settings : changed),
      ...(changed.some((field) => OWNERSHIP.includes(field)) ? OWNERSHIP : []),
      ...(changed.some((field) => field.name === 'logTopic')
        ? settings.filter((field) => field.name === 'logging')
        : []),
    ];

    return changed.length === 0
      ? undefined
      : { section: name, action: 'alter', values: pick([...names, ...sent], wanted) };
  }

  private deletesOf(section: Section): Step[] {
    const around = { topics: this.current(SECTIONS.topics), grants: this.current(SECTIONS.grants) };

    return [...this.current(section)]
      .filter(([key, values]) => !this.file[section.name].has(key) && !isImplied(section, values, around))
      .map(([, values]): Step => {
        // An owner keeps the grant that its topic gives it.
        const manage = section.name === 'grants' ? impliedManage(values, around) : undefined;

        return manage === undefined
          ? { section: section.name, action: 'delete', values: pick(section.names, values) }
          : {
              section: 'grants',
              action: 'alter',
              values: { ...pick([...section.names, ...section.settings], values), manage },
            };
      });
  }

  private take(steps: readonly Step[]): void {
    for (const rank of [...new Set(steps.map(rankOf))].sort((left, right) => left - right)) {
      const stage = steps.filter((step) => rankOf(step) === rank && this.rehearse(step));

      if (stage.length > 0) {
        this.stages.push(stage);
      }
    }
  }

  private rehearse(step: Step): boolean {
    const subject = `${step.section} ${keyOf(SECTIONS[step.section], step.values)}`;
    const count = this.stepCounts.get(subject) ?? 0;

    if (ONLY_FOR_ADMINS.includes(step.section) && !this.survey.caller.admin) {
      this.refusals.set(step, `Only an admin changes ${step.section}.`);
    } else if (count === MAX_STEPS_EACH) {
      this.refusals.set(step, 'The broker would not keep it as it is written. Compare it with an export.');
    } else {
      try {
        this.survey.rehearsal.take(step);
        this.stepCounts.set(subject, count + 1);
      } catch (error) {
        if (!(error instanceof TowpathError)) {
          throw error;
        }

        this.refusals.set(step, error.message);
      }
    }

    return !this.refusals.has(step);
  }

  private report(mistakes: Mistakes): void {
    const after = definitionsIn(this.survey.rehearsal);

    for (const [{ section: name, action, values }, refusal] of this.refusals) {
      const section = SECTIONS[name];
      const entry = this.file[name].get(keyOf(section, values));

      // It waits for an entry whose own mistake is told.
      const isWaiting = referencesOf(section, values).some(
        ({ target, name: key }) =>
          this.file[target.name].has(key) &&
          !after[target.name].has(key) &&
          /^There is no |does not exist/.test(refusal),
      );

      if (!isWaiting) {
        const blamed = section.settings.find(
          ({ name: field, key }) => entry?.lines.has(field) && refusal.includes(key.replaceAll('-', ' ')),
        );

        mistakes.add(
          entry?.lines.get(blamed?.name ?? '') ?? entry?.line ?? 1,
          `Cannot ${action} the ${inWords(section, values)}. ${refusal}`,
        );
      }
    }
  }
}
