// What the SDK needs of a validator, and the types that follow from one.

import type { SchemaIssue } from '../../base/error.js';
import type { Rule } from '../options.js';

export type Validation<Output = unknown> =
  { readonly value: Output; readonly issues?: undefined } | { readonly issues: readonly SchemaIssue[] };

/** A schema of any library that follows version 1 of Standard Schema, such as Zod, Valibot or ArkType. */
export interface StandardSchema<Input = unknown, Output = Input> {
  readonly '~standard': {
    readonly version: 1;
    readonly vendor: string;
    readonly validate: (value: unknown) => Validation<Output> | Promise<Validation<Output>>;
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

export type OptionalSchema = StandardSchema | undefined;

/** What a schema accepts, or `Otherwise` without one. */
export type InputOf<Schema, Otherwise> =
  Schema extends StandardSchema<infer Input, unknown> ? Input : Otherwise;

/** What a schema returns, or `Otherwise` without one. */
export type OutputOf<Schema, Otherwise> =
  Schema extends StandardSchema<unknown, infer Output> ? Output : Otherwise;

/** @internal */
export const SCHEMA_RULE: Rule = {
  expected: 'a Standard Schema, such as one of Zod, Valibot or ArkType',
  accepts: (value) =>
    typeof (value as Partial<StandardSchema> | null)?.['~standard']?.validate === 'function',
};
