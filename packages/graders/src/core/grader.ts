import type {
  Blobs,
  Case,
  GraderSpec,
  GraderTable,
  GraderVerdict,
  Hash,
  JobOf,
  Judgement,
  Labelling,
  TranscriptMessage,
} from "@evalfarm/protocol";
import { type Json, UserError } from "@evalfarm/util";
import type * as z from "zod";

/** One check. Give `pass`, `score` or both: without `pass`, the config's `threshold` decides. */
export type CheckResult = GraderVerdict["checks"][string];
/** The part of a grader's spec that decides its verdicts. */
export type GradingSpec = Pick<GraderSpec, "check" | "settings" | "program" | "model">;

export interface AttemptToGrade {
  readOutput(): Promise<string>;
  /** The conversation that the app reported, or else the one in its model calls. */
  readTranscript(): Promise<TranscriptMessage[]>;
  /** Whether the user had several turns, so that the output is only the last reply. */
  isConversation?: boolean;
  /** A blob that lists the files which the app left or changed. Null if none were collected. */
  artifacts: Hash | null;
  /** The workspace as the user submitted it. */
  workspace: Hash;
  /** The folder that the app started in: the workspace with any proposer's edits and the case's `files`. */
  appFolder: Hash;
}

/**
 * Runs jobs on workers for one grader and attempt. A result is stored under a key made of those two, so call each job method at most once.
 * A job that fails in every try rejects: let that propagate, and the attempt is recorded as an `error`.
 */
export interface GraderJobs {
  blobs: Blobs;
  /** The tree `lower` with the tree `upper`, if any, laid over it. */
  overlay(lower: Hash, upper: Hash | undefined): Promise<Hash> | Hash;
  runCommand(
    job: Pick<JobOf<"grade">, "check" | "command" | "folder" | "artifacts" | "references">,
  ): Promise<GraderVerdict>;
  /** Asks the grader's judge model each question separately. The judgements have the questions' keys. */
  askJudge(
    system: string,
    questions: Record<string, string>,
    allowedVerdicts: string[],
  ): Promise<{ model: string; judgements: Record<string, Judgement> }>;
  /** The cosine of the text's embedding with that of each of the others, by the grader's model. */
  compareEmbeddings(text: string, others: string[]): Promise<{ model: string; cosines: number[] }>;
}

export type GradeAttempt = (attempt: AttemptToGrade, jobs: GraderJobs) => Promise<GraderVerdict>;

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

/** Turns an attempt into named checks and metrics. List a new one in `registry.ts`. */
export interface Grader<Shape extends z.ZodRawShape = z.ZodRawShape> {
  /** The value of `check` that selects it, in snake_case. */
  name: string;
  /** One sentence for the reference, such as "Passes if …". */
  description: string;
  /** Its own keys in `[grader]`, each with `.describe()`. One without `.optional()` or `.default()` is required. Values are parsed again from the run's spec. */
  settings: Shape;
  example?: Example;
  /** Set if it runs a job, with `command` and `dir` or with a model's keys. A command's or a judge's results may vary, so a sample is graded twice. */
  uses?: "command" | "judge" | "embeddings";
  /** Whether it grades the app's changes to the workspace, which are then collected. */
  gradesChanges?: boolean;
  /** Whether it grades the transcript and not the output, so that a trivial answer says nothing about it. */
  readsTranscript?: boolean;
  /** The field of a case that the table's `column` stands for, if not `expected`. */
  columnField?: string;
  /** For an audit, where `expected` is not simply a passing output: it may list `answers`, or be a `rule` such as a pattern. */
  readsExpectedAs?(settings: GradingSpec["settings"]): "answers" | "rule" | undefined;
  /**
   * Returns a message if keys of its table conflict. Called for every config, even one that selects another grader.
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

/** A classifier's grader also gives `label`, from which precision, recall and the confusion matrix are counted. */
type OutputResult = CheckResult & { label?: Labelling };

/**
 * Defines the common kind of grader: one check, named after the grader, that depends only on the output's text.
 * It runs inside the coordinator, so it must be deterministic and take linear time on any output.
 */
export function defineOutputGrader<Shape extends z.ZodRawShape>(
  grader: Omit<Grader<Shape>, "create" | "uses" | "gradesChanges"> & {
    example: Example;
    create(settings: SettingsOf<Shape>): MaybePromise<(item: Case) => (output: string) => OutputResult>;
  },
): Grader<Shape> {
  return {
    ...grader,
    async create(settings) {
      const prepare = await grader.create(settings);
      return (item) => {
        const check = prepare(item);
        return async (attempt) => {
          const result = check(await attempt.readOutput());
          if (!result.label) return { checks: { [grader.name]: result } };
          const { label, ...rest } = result;
          return { checks: { [grader.name]: rest }, label };
        };
      };
    },
  };
}

export const PASS: CheckResult = { pass: true };

export function fail(reason: string): CheckResult {
  return { pass: false, reason };
}
