import { seedFrom } from "@evalfarm/decision";
import {
  type Case,
  type CommandRunJob,
  type CommandSpec,
  type DirectApp,
  type DirectRunJob,
  type JobOf,
  type ResultOf,
  appUpstream,
  conversationOf,
  errorResult,
  isCommand,
  subjectTraits,
  toTextRef,
} from "@evalfarm/protocol";
import { UserError, asText } from "@evalfarm/util";
import { imageFor } from "../../images.ts";
import type { WorkflowRun } from "../../workflow-run.ts";
import type { StoredAttempt } from "../../store/attempts.ts";
import type { PlannedAttempt } from "../cases.ts";
import { type CaseJob, type Pass, callsOf, errorAttempt, inImage, noSandbox, plannedJob } from "../pass.ts";
import { AttemptGrader, type Graded, plainOutput } from "./attempt-grader.ts";

/** Where an attempt's output comes from. */
export type OutputSource = (
  run: WorkflowRun,
  job: JobOf<"run">,
  item: Case,
) => Promise<ResultOf<"run" | "error">>;

export const runApp: OutputSource = (run, job, { id }) => run.execute(job, id);

/** For a regrade, which has stored the earlier run's outputs as its own results. */
export const storedOutput: OutputSource = async ({ store }, { key }) => {
  const result = await store.results.find("run", key);
  return result?.kind === "run" ? result : errorResult("the earlier run has no output for this attempt");
};

/** Runs and grades single attempts. */
export class CaseRunner {
  readonly grader: AttemptGrader;
  readonly #run: WorkflowRun;
  readonly #spec: CommandSpec;
  readonly #pass: Pass;
  readonly #source: OutputSource;

  constructor(run: WorkflowRun, spec: CommandSpec, pass: Pass, source: OutputSource) {
    this.#source = source;
    this.#run = run;
    this.#spec = spec;
    this.#pass = pass;
    this.grader = new AttemptGrader(run, spec);
  }

  async attempt(planned: PlannedAttempt): Promise<StoredAttempt> {
    const { item, repeat } = planned;
    const job = await this.jobFor(planned);
    if ("message" in job) return errorAttempt(repeat, job);
    const ran = await this.#outputFor(job, planned);
    if (ran.kind === "error") return errorAttempt(repeat, ran);
    const { output, stderr, transcript, artifacts, spend, log, reused_from } = ran;
    const { logs, ...grade } = await this.#grade(job, item, ran);
    return {
      repeat,
      output,
      stderr,
      transcript,
      artifacts,
      reused_from,
      ...grade,
      ...spend,
      ...callsOf(log, ...logs),
    };
  }

  /** Whether grading fails on another case too. Its expected answer stands in for an output, which would cost a call. */
  async failsToGrade(attempt: StoredAttempt, other: PlannedAttempt): Promise<boolean> {
    const job = await this.jobFor(other);
    if ("message" in job) return false;
    const { transcript, artifacts = null } = attempt;
    const output = await toTextRef(asText(other.item.expected ?? "An answer."), this.#run.blobs);
    const key = { ...job.key, measurement: "grader-check" };
    const standIn = { output, transcript, artifacts, spend: attempt, log: null };
    return (await this.grader.grade({ ...job, key }, other.item, standIn)).status === "error";
  }

  /** The fields that the app's job and its graders' share, with the case's own image, files and timeout. An error if that image cannot be had. */
  async jobFor(planned: PlannedAttempt): Promise<CaseJob | ResultOf<"error">> {
    const { image, files, timeout_seconds } = planned.item;
    const job = { image: this.#run.state.images?.app ?? null, ...plannedJob(this.#run, this.#pass, planned) };
    try {
      if (image !== undefined && job.image) {
        const programs = subjectTraits(this.#run.spec).commands.flatMap((command) => command.slice(0, 1));
        job.image = await imageFor(this.#run, { image }, programs);
      }
    } catch (error) {
      if (error instanceof UserError) return errorResult(error.message);
      throw error;
    }
    return {
      ...job,
      folder: await this.grader.overlay(job.folder, isCommand(this.#spec.command) ? files : undefined),
      timeout_seconds: timeout_seconds ?? job.timeout_seconds,
    };
  }

  async #grade(job: CaseJob, item: Case, ran: ResultOf<"run">): Promise<Graded> {
    if (!ran.failure) return this.grader.grade(job, item, ran);
    // A failed app chose no label, which still counts against the recall of the right one.
    const { label } = await this.grader.grade(job, item, plainOutput(""), ({ grader }) => !grader.uses);
    return { ...ran.failure, checks: {}, label: label && { ...label, chosen: null }, logs: [] };
  }

  async #directOutput(job: CaseJob, item: Case, app: DirectApp): Promise<ResultOf<"run" | "error">> {
    const [run, { key, folder, timeout_seconds, sandbox, values }] = [this.#run, job];
    const direct: DirectRunJob = {
      kind: "run",
      key,
      folder,
      timeout_seconds,
      sandbox: noSandbox(sandbox, appUpstream(app, values)),
      image: null,
      app,
      values,
      input: await toTextRef(JSON.stringify(item.input), run.blobs),
      attachments: item.files,
      limits: run.state.limits,
    };
    const result = await this.#source(run, await this.#withConversation(direct, item), item);
    // A setting that the model does not take, such as a temperature, would make variants differ only in name.
    const warnings =
      result.kind === "run" && typeof result.stderr === "string" ? result.stderr.split("\n") : [];
    if (this.#source === runApp) {
      run.notice(...warnings.filter((text) => text && !run.state.notices.includes(text)));
    }
    return result;
  }

  async #outputFor(job: CaseJob, { item, repeat }: PlannedAttempt): Promise<ResultOf<"run" | "error">> {
    const [run, { command, collect, has_tests }] = [this.#run, this.#spec];
    if (!isCommand(command)) return this.#directOutput(job, item, command);
    const input = await toTextRef(asText(item.input), run.blobs);
    const seed = seedFrom(run.spec.seed, this.#pass.measurement, item.id, repeat);
    const changes =
      has_tests && (await this.grader.graders.prepare(item)).some(({ grader }) => grader.gradesChanges);
    const own: CommandRunJob = {
      kind: "run",
      input,
      seed,
      collect,
      changes,
      limits: run.state.limits,
      ...inImage(job, command),
    };
    return this.#source(run, await this.#withConversation(own, item), item);
  }

  async #withConversation(job: JobOf<"run">, item: Case): Promise<JobOf<"run">> {
    const [{ command, user }, { blobs }] = [this.#spec, this.#run];
    // A command reads all its cases in one form, even those of one turn.
    const conversation = conversationOf(item, command, user) ?? (user && { turns: [], simulator: null });
    if (!conversation) return job;
    return {
      ...job,
      input: await toTextRef(JSON.stringify(item.input), blobs),
      conversation: await toTextRef(JSON.stringify(conversation), blobs),
      sandbox: { user_upstream: user?.upstream, ...job.sandbox },
    };
  }
}
