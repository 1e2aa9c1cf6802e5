import type { Blobs, Case, Checks, CommandSpec, Config, Hash, JobOf, Judgement } from "@evalfarm/protocol";
import { type Json, UserError } from "@evalfarm/util";
import type * as z from "zod";

export type CheckResult = Checks[string];
export type GraderTable = Config["grader"];
/** The part of a run's spec that says how its cases are graded. */
export type GradingSpec = Pick<CommandSpec, "check" | "settings" | "grader" | "model">;

export interface AttemptToGrade {
  readOutput(): Promise<string>;
  /** A blob that lists the files which the app left or changed. Null if none were collected. */
  artifacts: Hash | null;
  /** The workspace as the user submitted it. */
  workspace: Hash;
  /** The folder that the app started in: the workspace with any proposer's edits and the case's `files`. */
  appFolder: Hash;
}

/**
 * Runs jobs on workers for one attempt. A result is stored under the attempt's key, so call each job method at most once.
 * A job that fails in every try rejects: let that propagate, and the attempt is recorded as an `error`.
 */
export interface GraderJobs {
  blobs: Blobs;
  /** The tree `lower` with the tree `upper`, if any, laid over it. */
  overlay(lower: Hash, upper: Hash | undefined): Promise<Hash> | Hash;
  runCommand(
    job: Pick<JobOf<"grade">, "check" | "command" | "folder" | "artifacts" | "references">,
  ): Promise<Checks>;
  /** Asks the run's judge model each question separately. The judgements have the questions' keys. */
  askJudge(
    system: string,
    questions: Record<string, string>,
    allowedVerdicts: string[],
  ): Promise<{ model: string; judgements: Record<string, Judgement> }>;
}

export type GradeAttempt = (attempt: AttemptToGrade, jobs: GraderJobs) => Promise<Checks>;

/** Thrown for a case that cannot be graded. The message completes `Case "x" cannot be graded by "y": …`. */
export class UngradableCase extends UserError {}

type MaybePromise<Value> = Value | Promise<Value>;
type SettingsOf<Shape extends z.ZodRawShape> = z.output<z.ZodObject<Shape>>;

/** A case that the grader can grade, with an output that passes and one that fails. The conformance test runs it. */
interface Example {
  expected?: Json;
  settings?: Record<string, Json>;
  passes: string;
  fails: string;
}

/** Turns an attempt into named checks. List a new one in `registry.ts`. */
export interface Grader<Shape extends z.ZodRawShape = z.ZodRawShape> {
  /** The value of `check` that selects it, in snake_case. */
  name: string;
  /** One sentence for the reference, such as "Passes if …". */
  description: string;
  /** Its own keys in `[grader]`, each with `.describe()`. One without `.optional()` or `.default()` is required. Values are parsed again from the run's spec. */
  settings: Shape;
  example?: Example;
  /** Set if it runs a job, with `command` and `dir` or with the judge model's keys. Its results may then vary, so a sample is graded twice. */
  uses?: "command" | "judge";
  /** Whether it grades the app's changes to the workspace, which are then collected. */
  gradesChanges?: boolean;
  /**
   * Returns a message if keys of `[grader]` conflict. Called for every config, even one that selects another grader.
   */
  findConflict?(table: GraderTable): string | undefined;
  /** Called on the user's machine before a run, to inline a file or derive a default from the cases that it grades. */
  resolveSettings?(
    written: Partial<SettingsOf<Shape>>,
    context: { cases: readonly Case[]; readJson: (path: string, noun: string) => Promise<Json> },
  ): MaybePromise<Partial<SettingsOf<Shape>>>;
  /**
   * Does the work that all cases share. The returned function prepares one case. It is also called for every case
   * before a run starts, so that is where to validate `expected` and throw `UngradableCase`.
   */
  create(settings: SettingsOf<Shape>, spec: GradingSpec): MaybePromise<(item: Case) => GradeAttempt>;
}

/** Infers the type of the settings from their schemas. */
export function defineGrader<Shape extends z.ZodRawShape>(grader: Grader<Shape>): Grader<Shape> {
  return grader;
}

/**
 * Defines the common kind of grader: one check, named after the grader, that depends only on the output's text.
 * It runs inside the coordinator, so it must be deterministic and take linear time on any output.
 */
export function defineOutputGrader<Shape extends z.ZodRawShape>(
  grader: Omit<Grader<Shape>, "create" | "uses" | "gradesChanges"> & {
    example: Example;
    create(settings: SettingsOf<Shape>): MaybePromise<(item: Case) => (output: string) => CheckResult>;
  },
): Grader<Shape> {
  return {
    ...grader,
    async create(settings) {
      const prepare = await grader.create(settings);
      return (item) => {
        const check = prepare(item);
        return async (attempt) => ({ [grader.name]: check(await attempt.readOutput()) });
      };
    },
  };
}

export const PASS: CheckResult = { pass: true };

export function fail(reason: string): CheckResult {
  return { pass: false, reason };
}
