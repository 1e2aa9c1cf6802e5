import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import {
  BASELINE_FILE,
  BETTER_FILE,
  PROMPT_FILE,
  SPLIT_FILE,
  writeSyntheticResults,
} from "./synthetic-results.ts";

const FLAGS = {
  "hillclimb-review": ["--held-out", SPLIT_FILE, "--harness", PROMPT_FILE],
  diff: ["--held-out", SPLIT_FILE],
  "eval-health": ["--ordered", "--harness", PROMPT_FILE],
} as const;

/**
 * How long a built command takes for all three reviews of two results of this many cases, start-up and output folder
 * included.
 * @throws where one exits with anything but 0.
 */
export async function reviewSeconds(command: string, cases: number): Promise<number> {
  const cwd = mkdtempSync(join(tmpdir(), "evalfarm-bench-"));
  try {
    writeSyntheticResults(cwd, cases);
    const start = performance.now();
    for (const [review, flags] of Object.entries(FLAGS)) {
      const args = [review, BASELINE_FILE, BETTER_FILE, ...flags, "--output", review];
      await promisify(execFile)(process.execPath, [resolve(command), ...args], { cwd });
    }
    return (performance.now() - start) / 1000;
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
