import { execFile } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import type { Status } from "@evalfarm/protocol";

export const COMMAND = "apps/cli/bin/evalfarm.js";
export const run = promisify(execFile);

const root = mkdtempSync(join(tmpdir(), "evalfarm-bench-"));
process.on("exit", () => rmSync(root, { recursive: true, force: true }));

export function newFolder(): string {
  return mkdtempSync(join(root, "part-"));
}

export interface Eval {
  cases: number;
  /** Its answer must be "ok". */
  caseOf?: (this: void, n: number) => object;
  repeats?: number;
  variants?: number;
  /** Prints "ok". */
  command?: string[];
  workspace?: string;
  image?: string;
  outputLimit?: number;
  /** The upstream that the command may call. */
  upstream?: string;
  /** The status that every attempt must have. Default: `passed`. */
  status?: Status;
}

export interface Swept {
  seconds: number;
  perSecond: number;
  /** From the first attempt's result to the last. Known where the sweep logs at `debug`. */
  warmPerSecond?: number;
  peakMb: number;
}

const PRINT_PEAK =
  'data:text/javascript,process.on("exit", () => console.log(process.resourceUsage().maxRSS))';

function writeEval(folder: string, spec: Eval): string {
  const { cases, repeats = 1, variants = 1, command = ["echo", "ok"], image = "host" } = spec;
  mkdirSync(join(folder, "workspace"));
  const { caseOf = (n) => ({ input: `case ${n}`, expected: "ok" }) } = spec;
  const lines = Array.from({ length: cases }, (_, n) => JSON.stringify(caseOf(n)));
  writeFileSync(join(folder, "cases.jsonl"), lines.join("\n"));
  const matrix = variants > 1 ? [...Array(variants).keys()] : null;
  const config = [
    `workspace = ${JSON.stringify(spec.workspace ?? "workspace")}`,
    `cases = "cases.jsonl"`,
    `run = ${JSON.stringify(matrix ? [...command, "{variant_number}"] : command)}`,
    `repeats = ${repeats}`,
    `[sandbox]\nimage = "${image}"`,
    spec.outputLimit ? `output_limit = ${spec.outputLimit}` : "",
    spec.upstream ? `upstreams = ["${spec.upstream}"]` : "",
    matrix ? `[matrix]\nvariant_number = ${JSON.stringify(matrix)}` : "",
  ];
  writeFileSync(join(folder, "sweep.toml"), config.join("\n"));
  return join(folder, "sweep.toml");
}

function warmRateIn(output: string): number {
  const times = readFileSync(join(output, ".evalfarm/log.jsonl"), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line) as { time: number; kind?: string })
    .flatMap(({ time, kind }) => (kind === "run" ? time : []));
  return (1000 * (times.length - 1)) / ((times.at(-1) ?? 0) - (times[0] ?? 0));
}

/** The whole command, from its start to its exit, with the run folder written. Fails unless every attempt ends as it must. */
export async function sweep(
  spec: Eval,
  flags: readonly string[],
  env: NodeJS.ProcessEnv = {},
): Promise<Swept> {
  const folder = newFolder();
  const output = join(folder, "out");
  const args = [
    "--import",
    PRINT_PEAK,
    COMMAND,
    "sweep",
    writeEval(folder, spec),
    "--output",
    output,
    ...flags,
  ];
  const start = performance.now();
  const { stdout } = await run(process.execPath, args, { env: { ...process.env, ...env } });
  const seconds = (performance.now() - start) / 1000;

  const summary = JSON.parse(readFileSync(join(output, "summary.json"), "utf8")) as {
    variants: { statuses: Partial<Record<Status, number>> }[];
  };
  const attempts = spec.cases * (spec.repeats ?? 1) * (spec.variants ?? 1);
  const { status = "passed" } = spec;
  const right = summary.variants.reduce((sum, { statuses }) => sum + (statuses[status] ?? 0), 0);
  if (right !== attempts) {
    throw new Error(`Only ${right} of ${attempts} attempts ended as ${status}:\n${stdout}`);
  }
  const warmPerSecond = env.EVALFARM_LOG === "debug" ? warmRateIn(output) : undefined;
  rmSync(folder, { recursive: true });
  const peakMb = (Number(stdout.trim().split("\n").at(-1)) * 1024) / 1e6;
  return { seconds, perSecond: attempts / seconds, warmPerSecond, peakMb };
}
