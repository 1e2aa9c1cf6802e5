import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runEntrySchema } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import * as z from "zod";
import { atCommit } from "./checkout.ts";

export interface GateSettings {
  /** The script of the `evalfarm` command. */
  cli: string;
  env: NodeJS.ProcessEnv;
  config: string;
  args: string[];
  diffArgs: string[];
  reuses: boolean;
  /** Equal for gates with the same config and arguments, whose runs alone are each other's baselines. */
  key: string;
  /** An empty folder. */
  outputs: string;
}

export interface GateOutcome {
  result: "passed" | "failed" | "not_compared";
  report: string;
  markdown: string;
}

export interface BaseBranch {
  branch: string;
  commit: string;
}

/** @param isRead whether stdout is returned, in place of going to the log. */
function evalfarm(
  { cli, env }: GateSettings,
  args: string[],
  isRead = false,
): { code: number; stdout: string } {
  const { status, stdout } = spawnSync(process.execPath, [cli, ...args], {
    env,
    encoding: "utf8",
    stdio: ["ignore", isRead ? "pipe" : "inherit", "inherit"],
  });
  // Only `diff` has a verdict in its exit code.
  if (status === 0 || (status === 1 && args[0] === "diff")) return { code: status, stdout };
  throw new UserError(`evalfarm ${args[0]} did not finish. The job's log says why.`);
}

function sweep(settings: GateSettings, name: string, more: string[]): string {
  const { outputs, key, args, config } = settings;
  const folder = join(outputs, name);
  evalfarm(settings, ["sweep", `--output=${folder}`, `--label=gate=${key}`, ...args, ...more, "--", config]);
  return folder;
}

/** The farm's run of this gate at the base commit. A run of an older commit would blame the pull request for others'. */
function baselineOnFarm(settings: GateSettings, { branch, commit }: BaseBranch): string | undefined {
  const filters = [
    `--branch=${branch}`,
    `--search=${commit}`,
    `--label=gate=${settings.key}`,
    "--status=complete",
  ];
  const { stdout } = evalfarm(settings, ["runs", "list", "--json", ...filters], true);
  const { runs } = z.object({ runs: z.array(runEntrySchema) }).parse(JSON.parse(stdout));
  return runs.find((run) => run.commit === commit && !run.dirty)?.id;
}

/** A run's id or folder. Undefined if the pull request adds the eval. */
function baselineOf(settings: GateSettings, base: BaseBranch): string | undefined {
  const known = settings.env["EVALFARM_URL"] ? baselineOnFarm(settings, base) : undefined;
  if (known) return known;
  return atCommit(base.commit, () =>
    existsSync(settings.config) ? sweep(settings, "baseline", [`--branch=${base.branch}`]) : undefined,
  );
}

/** @param base undefined outside a pull request, where the sweep is only recorded. */
export function runGate(settings: GateSettings, base: BaseBranch | undefined): GateOutcome {
  const summaryIn = (folder: string): string => readFileSync(join(folder, "summary.md"), "utf8");
  if (!existsSync(settings.config)) {
    throw new UserError("The input config names no file in the working directory.");
  }
  const baseline = base && baselineOf(settings, base);
  const current = sweep(settings, "current", baseline && settings.reuses ? [`--reuse=${baseline}`] : []);
  if (!baseline) {
    const lead = base
      ? "The base branch does not have this eval, so there is nothing to compare with.\n\n"
      : "";
    return { result: "not_compared", report: current, markdown: lead + summaryIn(current) };
  }
  const report = join(settings.outputs, "diff");
  const { code } = evalfarm(settings, [
    "diff",
    `--output=${report}`,
    ...settings.diffArgs,
    "--",
    baseline,
    current,
  ]);
  return { result: code === 0 ? "passed" : "failed", report, markdown: summaryIn(report) };
}
