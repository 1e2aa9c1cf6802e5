import {
  type AttemptToGrade,
  type CaseGrader,
  type GivenVerdict,
  type GraderJobs,
  RunGraders,
  combineVerdicts,
  outcomeOf,
  transcriptOf,
} from "@evalfarm/graders";
import {
  type CallLog,
  type Case,
  type CommandSpec,
  type Grade,
  type GradeSources,
  type Hash,
  type JobOf,
  type ResultOf,
  type TranscriptMessage,
  conversationOf,
  fromTextRef,
  graderKey,
  isPrompt,
  toTextRef,
} from "@evalfarm/protocol";
import { type Json, memoize } from "@evalfarm/util";
import { overlaid, readTree, writeTree } from "@evalfarm/workspace";
import { loadCalls } from "../../attempt-reader.ts";
import type { WorkflowRun } from "../../workflow-run.ts";
import type { StoredAttempt } from "../../store/attempts.ts";
import { type CaseJob, NO_OUTPUT, askJob, inImage } from "../pass.ts";
import { reusedVerdict, verdictKey } from "./verdict-reuse.ts";

export type Graded = Grade &
  Pick<StoredAttempt, "status" | "message" | "sources"> & { logs: (CallLog | null)[] };

/** What graders get of the app's job. */
export type AppOutput = Pick<ResultOf<"run">, "output" | "transcript" | "artifacts" | "metrics" | "log"> & {
  spend: Pick<ResultOf<"run">["spend"], "usage">;
};

/** An answer that no app gave. */
export function plainOutput(output: string): AppOutput {
  return { output, transcript: "null", artifacts: null, spend: NO_OUTPUT, log: null };
}

/** A grader's job failed in every try. */
class GraderJobError extends Error {}

/** Grades single attempts with all of a run's graders. */
export class AttemptGrader {
  readonly graders: RunGraders;
  readonly #run: WorkflowRun;
  readonly #spec: CommandSpec;
  readonly #overlayOf = memoize(async (hashes: string): Promise<Hash> => {
    const [[lower = "", upper = ""], { blobs }] = [hashes.split(" "), this.#run];
    return writeTree(overlaid(await readTree(lower, blobs), await readTree(upper, blobs)), blobs);
  });

  constructor(run: WorkflowRun, spec: CommandSpec) {
    this.#run = run;
    this.#spec = spec;
    this.graders = new RunGraders(spec.graders);
  }

  overlay(lower: Hash, upper: Hash | undefined): Promise<Hash> | Hash {
    return upper === undefined ? lower : this.#overlayOf(`${lower} ${upper}`);
  }

  /**
   * If one grader fails, the attempt is an `error`. The others still run, so that a resume or a regrade needs only that
   * one.
   * @param chosen selects the graders to use.
   */
  async grade(
    job: CaseJob,
    item: Case,
    app: AppOutput,
    chosen: (grader: CaseGrader, index: number) => boolean = () => true,
  ): Promise<Graded> {
    const run = this.#run;
    const attempt = this.#attemptOf(job, item, app);
    const given: GivenVerdict[] = [];
    const logs: Graded["logs"] = [];
    const verdicts: GradeSources["verdicts"] = {};
    let failure: string | undefined;
    for (const [index, prepared] of (await this.graders.prepare(item)).entries()) {
      if (!chosen(prepared, index)) continue;
      const { spec, grader, grade } = prepared;
      const own = index === 0 ? job : { ...job, key: graderKey(job.key, index) };
      try {
        const verdict =
          (spec.reuse && (await reusedVerdict(run, own.key))) ??
          (await grade(attempt, this.#jobsFor(prepared, own, app, attempt, logs)));
        given.push({ spec, check: grader.name, verdict });
        if (grader.uses) verdicts[verdictKey(run, prepared, item, job.key.variant)] = verdict;
      } catch (error) {
        if (!(error instanceof GraderJobError)) throw error;
        failure ??= spec.name === null ? error.message : `${spec.name}: ${error.message}`;
      }
    }
    const grade = combineVerdicts(given, this.#spec.graders, app.metrics);
    const outcome =
      failure === undefined ? outcomeOf(grade.checks) : { status: "error" as const, message: failure };
    const hasSources = app.metrics !== undefined || Object.keys(verdicts).length > 0;
    const sources = hasSources ? { app_metrics: app.metrics, verdicts } : undefined;
    return { logs, sources, status: outcome.status, message: outcome.message, ...grade };
  }

  #attemptOf(job: CaseJob, item: Case, app: AppOutput): AttemptToGrade {
    const { blobs, spec } = this.#run;
    let transcript: Promise<TranscriptMessage[]> | undefined;
    const load = async (): Promise<TranscriptMessage[]> =>
      transcriptOf(
        JSON.parse(await fromTextRef(app.transcript, blobs)) as Json,
        app.log ? await loadCalls(app.log.calls, [app.log.bodies], blobs) : [],
      );
    return {
      readOutput: () => fromTextRef(app.output, blobs),
      readTranscript: () => (transcript ??= load()),
      isConversation:
        app.transcript !== "null" && conversationOf(item, this.#spec.command, this.#spec.user) !== undefined,
      artifacts: app.artifacts,
      workspace: spec.workspace,
      appFolder: job.folder,
    };
  }

  /** @param logs receives the model calls of each job. */
  #jobsFor(
    { spec, item }: CaseGrader,
    job: CaseJob,
    { output, spend: { usage } }: AppOutput,
    attempt: AttemptToGrade,
    logs: Graded["logs"],
  ): GraderJobs {
    const run = this.#run;
    const attached = isPrompt(this.#spec.command) ? item.files : undefined;
    const unwrap = <Result extends ResultOf<"grade" | "ask">>(result: Result | ResultOf<"error">): Result => {
      logs.push(result.log);
      if (result.kind === "error") throw new GraderJobError(result.message);
      return result;
    };
    const ask = async (
      task: JobOf<"ask">["task"],
      data: Record<string, string> | string[],
    ): Promise<ResultOf<"ask">> => {
      if (!spec.model) throw new Error("The grader names no model");
      const attachments = task.type === "judge" ? attached : undefined;
      return unwrap(await run.execute({ attachments, ...(await askJob(run, job, spec.model, task, data)) }));
    };
    return {
      blobs: run.blobs,
      overlay: (lower, upper) => this.overlay(lower, upper),
      async runCommand(request) {
        const json = await toTextRef(JSON.stringify(item), run.blobs);
        const transcript = await toTextRef(JSON.stringify(await attempt.readTranscript()), run.blobs);
        const { checks, metrics } = unwrap(
          await run.execute({
            kind: "grade",
            item: json,
            output,
            transcript,
            usage,
            attachments: attached,
            ...inImage(job, request.command),
            ...request,
          }),
        );
        return { checks, metrics };
      },
      async askJudge(system, questions, allowed) {
        const { model, rulings } = await ask({ type: "judge", system, allowed }, questions);
        return { model, judgements: rulings };
      },
      async compareEmbeddings(text, others) {
        const { model, cosines = [] } = await ask({ type: "embed" }, [text, ...others]);
        return { model, cosines };
      },
    };
  }
}
