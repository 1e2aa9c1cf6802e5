import { seedFrom } from "@evalfarm/decision";
import {
  Grader,
  RUBRIC_SYSTEM,
  RUBRIC_VERDICTS,
  outcomeOf,
  rubricChecks,
  rubricQuestions,
} from "@evalfarm/graders";
import {
  type CallLog,
  type Case,
  type CommandJob,
  type CommandSpec,
  type Hash,
  type JobOf,
  type ResultOf,
  fromTextRef,
  toTextRef,
} from "@evalfarm/protocol";
import { asText, listSome } from "@evalfarm/util";
import { overlaid, readEdits, readTree, writeTree } from "@evalfarm/workspace";
import type { Run } from "../../run.ts";
import type { StoredAttempt } from "../../store/attempts.ts";
import type { PlannedAttempt } from "../cases.ts";
import { NOTHING_RAN, type Pass, askJob, callsOf, commandJob } from "../pass.ts";
import { testTrees } from "./test-trees.ts";

const MAX_OVERLAYS = 1000;

type Verdict = Pick<StoredAttempt, "status" | "checks" | "message"> & { log?: CallLog | null };

/** Where an attempt's output comes from. */
export type OutputSource = (run: Run, job: JobOf<"run">) => Promise<ResultOf<"run" | "error">>;

export const runApp: OutputSource = (run, job) => run.execute(job);

/** For a regrade, which has stored the earlier run's outputs as its own results. */
export const storedOutput: OutputSource = ({ store }, { key }) => {
  const result = store.results.find("run", key);
  const message = "the earlier run has no output for this attempt";
  return Promise.resolve(
    result?.kind === "run" ? result : { kind: "error", message, halts: false, log: null },
  );
};

/** Takes one attempt of a pass from its case to its verdict. */
export class CaseRunner {
  readonly #run: Run;
  readonly #form: CommandSpec;
  readonly #pass: Pass;
  readonly #source: OutputSource;
  readonly #grader: Grader;
  readonly #overlays = new Map<string, Promise<Hash>>();

  constructor(run: Run, form: CommandSpec, pass: Pass, source: OutputSource) {
    this.#source = source;
    this.#run = run;
    this.#form = form;
    this.#pass = pass;
    this.#grader = new Grader(form);
  }

  async attempt(planned: PlannedAttempt): Promise<StoredAttempt> {
    const { item, repeat } = planned;
    const job = await this.jobFor(planned);
    const ran = await this.#ran(job, planned);
    if (ran.kind === "error") {
      return {
        repeat,
        status: "error",
        checks: {},
        message: ran.message,
        ...NOTHING_RAN,
        ...callsOf(ran.log),
      };
    }
    const { output, stderr, transcript, artifacts, spend } = ran;
    const { log, ...verdict } = await this.verdictOn(job, item, ran);
    return { repeat, ...verdict, output, stderr, transcript, artifacts, ...spend, ...callsOf(ran.log, log) };
  }

  /** The app's, in the case's own image and with its own files. */
  async jobFor(planned: PlannedAttempt): Promise<CommandJob> {
    const { image, files, timeout_seconds } = planned.item;
    const job = commandJob(this.#run, this.#pass, planned);
    return {
      ...job,
      image: this.#run.state.images?.cases.find(([name]) => name === image)?.[1] ?? job.image,
      folder: await this.#over(job.folder, files),
      timeout_seconds: timeout_seconds ?? job.timeout_seconds,
    };
  }

  async verdictOn(job: CommandJob, item: Case, ran: ResultOf<"run">): Promise<Verdict> {
    if (ran.failure) return { ...ran.failure, checks: {} };
    const grading = await this.#grader.gradingOf(item);
    if (grading.kind === "built_in") {
      const checks = grading.grade(await fromTextRef(ran.output, this.#run.blobs));
      return { checks, ...outcomeOf(checks) };
    }
    const graded = await (grading.kind === "rubric"
      ? this.#byRubric(job, item, ran)
      : this.#byCommand(grading.kind, job, item, ran));
    if (graded.kind === "error") {
      return { status: "error", checks: {}, message: graded.message, log: graded.log };
    }
    const checks = graded.kind === "ask" ? rubricChecks(graded.rulings, graded.model) : graded.checks;
    return { checks, log: graded.log, ...outcomeOf(checks) };
  }

  async #ran(job: CommandJob, { item, repeat }: PlannedAttempt): Promise<ResultOf<"run" | "error">> {
    const [run, { collect, check }] = [this.#run, this.#form];
    const input = await toTextRef(asText(item.input), run.blobs);
    const seed = seedFrom(run.spec.seed, this.#pass.measurement, item.id, repeat);
    return this.#source(run, {
      kind: "run",
      ...job,
      input,
      seed,
      collect,
      changes: (item.check ?? check) === "tests",
    });
  }

  async #byRubric(job: CommandJob, item: Case, ran: ResultOf<"run">): Promise<ResultOf<"ask" | "error">> {
    const questions = rubricQuestions(
      item,
      this.#form.settings,
      await fromTextRef(ran.output, this.#run.blobs),
    );
    return this.#run.execute(await askJob(this.#run, job, RUBRIC_SYSTEM, questions, RUBRIC_VERDICTS));
  }

  async #byCommand(
    check: "command" | "tests",
    job: CommandJob,
    item: Case,
    ran: ResultOf<"run">,
  ): Promise<ResultOf<"grade" | "error">> {
    const { blobs } = this.#run;
    const { command, folder } = this.#form.grader ?? job;
    const own = await this.#over(folder, item.grader_files);
    const edits = ran.artifacts === null ? null : await readEdits(ran.artifacts, blobs);
    const common = {
      ...job,
      kind: "grade",
      check,
      command,
      item: await toTextRef(JSON.stringify(item), blobs),
      output: ran.output,
    } as const;
    if (check === "command") {
      const artifacts =
        edits &&
        (await writeTree(
          edits.filter((edit) => edit.kind === "file"),
          blobs,
        ));
      return this.#run.execute({ ...common, folder: own, artifacts, references: [] });
    }
    const { withheld, ...folders } = await testTrees(
      {
        original: await this.#over(this.#run.spec.workspace, item.files),
        given: job.folder,
        edits: edits ?? [],
        hidden: own,
        command,
      },
      blobs,
    );
    const graded = await this.#run.execute({ artifacts: null, ...common, ...folders });
    const tests = graded.kind === "grade" ? graded.checks["tests"] : undefined;
    if (graded.kind === "error" || tests?.pass !== false || withheld.length === 0) return graded;
    const reason = `${tests.reason}\nChanges to tests and their runner's settings were not applied: ${listSome(withheld)}`;
    return { ...graded, checks: { tests: { pass: false, reason } } };
  }

  #over(lower: Hash, upper: Hash | undefined): Promise<Hash> | Hash {
    if (upper === undefined) return lower;
    if (this.#overlays.size > MAX_OVERLAYS) this.#overlays.clear();
    const { blobs } = this.#run;
    const lay = async (): Promise<Hash> =>
      writeTree(overlaid(await readTree(lower, blobs), await readTree(upper, blobs)), blobs);
    const laid = this.#overlays.get(lower + upper) ?? lay();
    this.#overlays.set(lower + upper, laid);
    return laid;
  }
}
