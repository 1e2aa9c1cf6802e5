import { existsSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join, relative, resolve } from "node:path";
import { MEASURED, type Provenance, type RunEntry, labelTexts } from "@evalfarm/protocol";
import { RunFolder, pathAndVariant, readRunEntry } from "@evalfarm/run-folder";
import { describeRun } from "@evalfarm/ui";
import { UserError } from "@evalfarm/util";
import type { Defer } from "../cleanup.ts";
import { projectFor } from "../farm/shared.ts";
import type { Output } from "../terminal/output.ts";
import {
  type PastRun,
  type HistoryFlags,
  type RunHistory,
  findRun,
  looksLikeRunId,
  openHistory,
} from "./run-history.ts";

export interface SideFlags extends HistoryFlags {
  baseline?: string;
  name?: string;
  label?: Provenance["labels"];
}

interface Side {
  path: string;
  variant?: string | undefined;
  /** Undefined for a result file. */
  run?: RunEntry | undefined;
}

/** Finds the results that `diff` is asked to compare, and fetches those that are on a farm. */
class Sides {
  readonly #flags: SideFlags;
  readonly #output: Output;
  readonly #defer: Defer;

  constructor(flags: SideFlags, output: Output, defer: Defer) {
    this.#flags = flags;
    this.#output = output;
    this.#defer = defer;
  }

  /** A path that exists is never taken for an id, and needs no farm. */
  async named(argument: string): Promise<Side> {
    const [path, chosen] = pathAndVariant(argument);
    if (existsSync(path)) return { path, variant: chosen, run: await readRunEntry(path) };
    const [, start = "", variant] = /^([^#]*)(?:#(.+))?$/s.exec(argument) ?? [];
    if (!looksLikeRunId(start)) return { path: argument };
    const history = openHistory(this.#flags, this.#defer);
    return this.#onDisk(history, await findRun(history, start), variant);
  }

  async latestOn(branch: string, { path, variant, run }: Side): Promise<Side> {
    const { name = run?.name, label = {} } = this.#flags;
    if (name === undefined) {
      throw new UserError(
        existsSync(path)
          ? `${path} is not a run, so it has no name to find a baseline by. Add --name.`
          : `${path} does not exist. Give a sweep's folder, or a run's id.`,
      );
    }
    // A run that is kept outside this folder has its history beside it.
    const isOutside = run && relative(".", path).startsWith("../");
    const history = openHistory(this.#flags, this.#defer, isOutside ? dirname(resolve(path)) : ".");
    const { client } = history;
    const [submitted] = client && run ? await client.runs({ prefix: run.id }) : [];
    const project = client
      ? (submitted?.project ?? (await projectFor(client, this.#flags.project)))
      : undefined;
    const filter = { project, name, branch, label: labelTexts(label), ...MEASURED, limit: 2 };
    const latest = (await history.list(filter)).runs.find(({ id }) => id !== run?.id);
    if (!latest) {
      throw new UserError(
        `The branch ${branch} has no ${run?.branch === branch ? "other " : ""}complete sweep of "${name}" ${history.place}. Run one on that branch, or see \`evalfarm runs list\`.`,
      );
    }
    this.#output.note(`Baseline: ${describeRun(latest)}`);
    // A baseline's only variant is compared whatever its name.
    return this.#onDisk(history, latest, latest.scores.length > 1 ? variant : undefined);
  }

  async #onDisk({ client }: RunHistory, run: PastRun, variant: string | undefined): Promise<Side> {
    const { id, command, status } = run;
    if (command !== "sweep" && command !== "regrade") {
      throw new UserError(
        `The run ${id} was started by ${command}. Give a sweep, or a climb's results/NN.json.`,
      );
    }
    if (status !== "complete") {
      throw new UserError(`The run ${id} is ${status}. Only a complete one can be compared.`);
    }
    if (!client) return { path: run.folder ?? "", variant, run };

    const scratch = await mkdtemp(join(tmpdir(), "evalfarm-diff-"));
    this.#defer(() => rm(scratch, { recursive: true, force: true }));
    // Reports call a result by its folder's name.
    const folder = await RunFolder.at(join(scratch, id.slice(0, 8)), "sweep", false);
    const [{ spec }, { state }] = [await client.submitted(id), await client.view(id)];
    const identity = { run_id: id, farm: this.#flags.farm ?? null, from: null };
    await folder.begin(identity, client, () => client.blobsOf(id).read(spec.origin.config));
    await folder.finish(spec, state, client);
    return { path: folder.path, variant, run };
  }
}

/** The arguments of `diff` as two paths, each perhaps with its `#variant`. They last until the cleanup. */
export async function diffSides(
  [first, second]: readonly [string, string | undefined],
  flags: SideFlags,
  output: Output,
  defer: Defer,
): Promise<[baseline: string, current: string]> {
  if (Boolean(flags.baseline) === (second !== undefined)) {
    throw new UserError(
      "Give a baseline and a current result, or --baseline BRANCH and the current one alone.",
    );
  }
  const sides = new Sides(flags, output, defer);
  const current = await sides.named(second ?? first);
  const baseline = await (flags.baseline ? sides.latestOn(flags.baseline, current) : sides.named(first));
  const asArgument = ({ path, variant }: Side): string =>
    variant === undefined ? path : `${path}#${variant}`;
  return [asArgument(baseline), asArgument(current)];
}
