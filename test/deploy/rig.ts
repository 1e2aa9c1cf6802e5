import { execFile } from "node:child_process";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { type EvalFolder, range, shellEval } from "../support/eval-folder.ts";

/** Never outside the rig's namespaces, where `docker` and `kubectl` would reach a developer's own. */
export const RIG = process.env.EVALFARM_RIG!;
if (!RIG) {
  throw new Error(
    "EVALFARM_RIG is not set. Use `npm run test:deploy`, `npm run test:pods` or scripts/try-pods.sh.",
  );
}

export const CHECKOUT = join(import.meta.dirname, "../..");
/** This machine, as containers and pods see it. */
export const NODE_ADDRESS = "10.200.0.1";
export const PATIENTLY = { timeout: 120_000, interval: 500 };

export function run(program: string, args: string[], { input = "", env = {}, cwd = CHECKOUT } = {}) {
  const running = promisify(execFile)(program, args, {
    cwd,
    env: { ...process.env, ...env },
    maxBuffer: 2 ** 26,
  });
  // A program that reads no input may have ended already.
  running.child.stdin!.on("error", () => {}).end(input);
  return running;
}

export async function output(...args: Parameters<typeof run>) {
  return (await run(...args)).stdout.trim();
}

/** A copy of k8s/, with secrets made as the manual says. */
export async function manifestsCopy(name: string) {
  const folder = join(RIG, name);
  cpSync(join(CHECKOUT, "k8s"), folder, { recursive: true, filter: (path) => !path.endsWith(".env") });
  cpSync(join(folder, "storage.env.example"), join(folder, "storage.env"));
  await run(join(folder, "make-secrets.sh"), []);
  return folder;
}

/** Turns the component that migrates a released store on or off, as its instructions say. */
export function setMigrating(folder: string, isOn: boolean) {
  const path = join(folder, "kustomization.yaml");
  writeFileSync(
    path,
    readFileSync(path, "utf8").replace(/^(# )?components:/m, `${isOn ? "" : "# "}components:`),
  );
}

export interface Farm {
  url: string;
  token: string;
}

export function evalfarm({ url, token }: Farm, args: string[], cwd = CHECKOUT) {
  const env = { EVALFARM_URL: url, EVALFARM_TOKEN: token };
  return run(process.execPath, [join(CHECKOUT, "apps/cli/bin/evalfarm.js"), ...args], { cwd, env });
}

/** Each attempt's status. */
export async function sweep(farm: Farm, folder: EvalFolder, config = "eval.toml", ...flags: string[]) {
  await evalfarm(farm, ["sweep", config, "--output", "out", "--farm", farm.url, ...flags], folder.root);
  return folder.rows().map((row) => row.status);
}

/** Each attempt passes after this long, if its sandbox has both interpreters. */
export function slowEval(cases: number, seconds: number) {
  return shellEval(
    `sleep ${seconds}; python3 -c 'print(6 * 7)' | node -e 'process.stdin.pipe(process.stdout)'`,
    range(cases).map((index) => ({ id: `c${index}`, input: `${index}`, expected: "42" })),
  );
}

/** The sum of the samples whose line starts like this. */
export async function metric(url: string, name: string) {
  const lines = (await (await fetch(`${url}/metrics`)).text())
    .split("\n")
    .filter((line) => line.startsWith(name));
  if (lines.length === 0) throw new Error(`${url} does not export ${name}`);
  return lines.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
}
