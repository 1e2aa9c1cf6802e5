import { mkdir, readFile, rm, rmdir } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import {
  resultFormOf,
  type Attempt,
  type Blobs,
  type LedgerEntry,
  RUN_FOLDER_MARK,
  type RunEntry,
  type RunSpec,
  type RunState,
  runEntrySchema,
  runIdSchema,
} from "@evalfarm/protocol";
import { UserError, parseJson } from "@evalfarm/util";
import { auditReport, climbReport, sweepReport } from "@evalfarm/ui";
import { climbPage, columnOf, outlineOf, sweepPage } from "@evalfarm/ui/pages";
import * as z from "zod";
import { Appender } from "./appender.ts";
import { AttemptFiles, type ResultFile, resultsStart } from "./attempt-files.ts";
import { AVERAGES_FILE, averagesJson } from "./averages.ts";
import { MAIN_DOCUMENT, auditJson, hillclimbJson, keptResult, loopJson, summaryJson } from "./documents.ts";
import { FolderWriter, entriesOf } from "./folder-writer.ts";
import { PARAMS_FILE, planOfRun } from "./params.ts";
import { PageWriter } from "./pages/page-writer.ts";
import { ENTRY_FILE, ENTRY_SCHEMA_VERSION, IDENTITY_FILE } from "./run-entries.ts";

/** For `view`: the climb's whole report, of which the documents have only parts. */
export const CLIMB_FILE = `${RUN_FOLDER_MARK}/climb.json`;
const LEDGER_FILE = "calls.jsonl";

const identitySchema = z.object({
  schema_version: z.literal("evalfarm.run-folder.v1"),
  run_id: runIdSchema,
  /** Null for a run whose store is in this folder. */
  farm: z.string().nullable(),
  /** The absolute path that `--from` named. */
  from: z.string().nullable(),
});
export type RunIdentity = Omit<z.infer<typeof identitySchema>, "schema_version">;

export type FolderKind = "sweep" | "climb";

/** The parts of a run that are too large for its state. */
interface RunRecords {
  submitted(run: string): Promise<RunEntry>;
  attempts(run: string): AsyncIterable<Attempt>;
  calls(run: string): AsyncIterable<LedgerEntry>;
}

/** Maps an attempt to its result file in a climb. A file that a suite wrote is copied instead, and is not listed. */
function ownResultFiles(spec: RunSpec, state: RunState): (attempt: Attempt) => ResultFile | undefined {
  const { noise, steps = [], results = {} } = state.climb ?? {};
  const incomplete = noise ? null : "the climb stopped at its baseline";
  const bySource = new Map<string, ResultFile>();
  for (const [path, { measurement, version }] of Object.entries(results)) {
    if (!path.endsWith(".json") || Object.hasOwn(state.files, path)) continue;
    const step = steps.find(({ result }) => path === `results/${result}`);
    const start = resultsStart(resultFormOf(spec), incomplete, step?.dropped_after ?? undefined);
    bySource.set(`${measurement} ${version}`, { path, start });
  }
  return ({ measurement, version }) => bySource.get(`${measurement} ${version}`);
}

/** The files of one run on the user's disk. Each is written atomically. */
export class RunFolder {
  readonly path: string;
  /** The run that is being resumed, or null for a new one. */
  readonly earlier: RunIdentity | null;
  readonly #kind: FolderKind;
  readonly #files: FolderWriter;
  /** The topmost folder that `make` created. */
  #firstMade: string | undefined;
  #begun = false;
  #isLocal = false;

  private constructor(path: string, kind: FolderKind, earlier: RunIdentity | null) {
    this.path = path;
    this.#kind = kind;
    this.#files = new FolderWriter(path);
    this.earlier = earlier;
  }

  /**
   * Writes nothing yet.
   * @throws UserError if a run there would overwrite something, or there is no run to resume.
   */
  static async at(path: string, kind: FolderKind, resume: boolean): Promise<RunFolder> {
    const entries = await entriesOf(path);
    const stored = await readFile(join(path, IDENTITY_FILE), "utf8").catch(() => "");
    const identity = identitySchema.safeParse(parseJson(stored)).data ?? null;
    if (resume && !identity) {
      throw new UserError(
        `${path} has no run to resume. Check --output, or leave out --resume to start one.`,
      );
    }
    if (!resume && identity) {
      throw new UserError(
        `${path} is not empty: it contains a run. Add --resume to continue it, or choose a new --output.`,
      );
    }
    if (!resume && (stored !== "" || entries.some((name) => name !== RUN_FOLDER_MARK))) {
      throw new UserError(
        `${path} is not empty, and has no run that --resume could continue. Choose a new or empty folder for --output.`,
      );
    }
    return new RunFolder(path, kind, identity);
  }

  /** A new folder, or one that this same run has been written to before. */
  static async ofRun(path: string, kind: FolderKind, id: string): Promise<RunFolder> {
    const own = await RunFolder.at(path, kind, true).catch(() => null);
    if (own && own.earlier?.run_id !== id) {
      throw new UserError(`${path} contains another run. Choose a new --output.`);
    }
    return own ?? RunFolder.at(path, kind, false);
  }

  /** Where a local run keeps its store and log. */
  get stateFolder(): string {
    return join(this.path, RUN_FOLDER_MARK);
  }

  async make(): Promise<void> {
    this.#firstMade = await mkdir(this.stateFolder, { recursive: true });
  }

  /** Undoes `make`, so that a run that never began is not in the way of the next try. */
  async discardIfUnbegun(): Promise<void> {
    if (this.#firstMade === undefined || this.#begun) return;
    await rm(this.stateFolder, { recursive: true, force: true });
    const top = resolve(this.#firstMade);
    for (let folder = resolve(this.path); folder.startsWith(top); folder = dirname(folder)) {
      // This fails, as it should, if another run now shares the folder.
      await rmdir(folder).catch(() => undefined);
    }
  }

  /** Makes this the folder of a run that can be resumed. Only the first call writes. */
  async begin(
    identity: RunIdentity,
    records: RunRecords,
    readConfig: () => Promise<Uint8Array>,
  ): Promise<void> {
    if (this.#begun) return;
    await this.#files.writeJson(IDENTITY_FILE, { schema_version: "evalfarm.run-folder.v1", ...identity });
    this.#begun = true;
    this.#isLocal = identity.farm === null;
    await this.#files.remove(PARAMS_FILE);
    await this.#files.remove("final");
    await this.#files.write("config.toml", await readConfig());
    await this.#writeEntry(await records.submitted(identity.run_id));
  }

  /** A private farm's only user is its admin, which says nothing about who ran it. */
  async #writeEntry(submitted: RunEntry): Promise<void> {
    const entry = runEntrySchema.parse(submitted);
    const user = this.#isLocal ? (entry.actor ?? "") : entry.user;
    await this.#files.writeJson(ENTRY_FILE, { schema_version: ENTRY_SCHEMA_VERSION, ...entry, user });
  }

  /** Brings the small files up to date: a climb's steps, and its `loop.json`. */
  async update(state: RunState, blobs: Blobs): Promise<void> {
    for (const path of this.#files.hashes.keys()) {
      if (path.startsWith("kept/") && !Object.hasOwn(state.files, path)) await this.#files.remove(path);
    }
    for (const [path, hash] of Object.entries(state.files)) {
      if (this.#files.hashes.get(path) !== hash) await this.#files.write(path, await blobs.read(hash));
    }
    if (state.climb) await this.#files.writeJson(CLIMB_FILE, state.climb);
    if (this.#kind === "climb") await this.#files.writeJson("loop.json", loopJson(state));
  }

  /** Writes the rest, for a run that has stopped. Returns its main document. */
  async finish(spec: RunSpec, state: RunState, records: RunRecords): Promise<object> {
    const isClimb = this.#kind === "climb";
    const files = new AttemptFiles(this.#files.staging, ownResultFiles(spec, state));
    const page = await PageWriter.begin(this.#files);
    await files.write(records.attempts(state.id), (attempt, json) =>
      page.add(columnOf(attempt, isClimb), attempt, json),
    );
    for (const path of files.paths) await this.#files.adopt(path);
    if (state.spend) await this.#writeLedger(records.calls(state.id));
    await this.#files.writeJson(AVERAGES_FILE, averagesJson(spec, state));
    await this.#writeEntry(await records.submitted(state.id));

    const plan = planOfRun(spec, state);
    const outcome = { noise: null, steps: [], final: null, ...state.climb, notices: state.notices };
    const document = isClimb
      ? hillclimbJson(outcome, keptResult(state), plan.options)
      : summaryJson(state, plan.options);
    const read = (path: string): Promise<string> =>
      Object.hasOwn(state.files, path) ? readFile(join(this.path, path), "utf8") : Promise.resolve("");
    const content = isClimb
      ? await climbPage(outlineOf(spec), state, read)
      : sweepPage(outlineOf(spec), state, state.sweep?.variants ?? [], page.figures);
    const { audit } = state;
    await page.finish(
      content,
      audit ? auditReport(audit, state) : isClimb ? climbReport(state) : sweepReport(state),
      state.id,
    );
    if (audit) await this.#files.writeJson("audit.json", auditJson(state));
    await this.#files.writeJson(MAIN_DOCUMENT[plan.command], document);
    await this.#files.close(state.status === "complete" ? plan : null);
    return audit ? auditJson(state) : isClimb ? loopJson(state) : document;
  }

  async #writeLedger(entries: AsyncIterable<LedgerEntry>): Promise<void> {
    const file = new Appender(join(this.#files.staging, LEDGER_FILE));
    for await (const entry of entries) await file.add(`${JSON.stringify(entry)}\n`);
    await file.close();
    await this.#files.adopt(LEDGER_FILE);
  }
}
