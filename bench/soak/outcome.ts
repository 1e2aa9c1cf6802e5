import { deepStrictEqual, ok } from "node:assert";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { ledgerEntrySchema } from "@evalfarm/protocol";
import type { MockProvider } from "../../examples/mock-provider/server.ts";

/** What may differ between two runs that did the same: times, and where a trace is in its file. */
const INCIDENTAL = /"(?:\w*duration_ms|\w*latency\w*|offset|bytes)":[\d.]+/g;

function linesOf(folder: string, name: string): string[] {
  return readFileSync(join(folder, name), "utf8").trim().split("\n");
}

/** Every row, and the verdict with the figures behind it. */
export function outcomeOf(folder: string): { rows: string[]; verdict: unknown } {
  const report = readdirSync(folder).includes("loop.json") ? "loop.json" : "summary.json";
  const text = JSON.stringify(JSON.parse(readFileSync(join(folder, report), "utf8"))).replace(
    INCIDENTAL,
    '"":0',
  );
  const { status, variants, comparisons, steps, final, recommendation, kept } = JSON.parse(text) as Record<
    string,
    unknown
  >;
  const rows = linesOf(folder, "attempts.jsonl").map((row) => row.replace(INCIDENTAL, ""));
  return { rows, verdict: { status, variants, comparisons, steps, final, recommendation, kept } };
}

/**
 * Checks that each exact entry of the ledger is a call that was billed, and that an estimate stands for each other
 * billed call, whose worker died before it could report the usage.
 */
export function checkSpend(folder: string, billed: MockProvider["billed"]): string {
  const entries = linesOf(folder, "calls.jsonl").map((line) => ledgerEntrySchema.parse(JSON.parse(line)));
  const unmatched = new Map<number, number>();
  for (const { usage } of billed) {
    const tokens = usage.input + usage.output;
    unmatched.set(tokens, (unmatched.get(tokens) ?? 0) + 1);
  }
  const exact = entries.filter(({ estimated }) => !estimated);
  for (const { tokens } of exact) unmatched.set(tokens, (unmatched.get(tokens) ?? 0) - 1);
  deepStrictEqual(
    [...unmatched].filter(([, calls]) => calls < 0),
    [],
    "The ledger has calls that were not billed",
  );
  const [estimates, unreported] = [entries.length - exact.length, billed.length - exact.length];
  ok(unreported <= estimates, `${unreported - estimates} billed calls are not in the ledger`);
  const retries = entries.filter(({ part }) => part === "retries").length;
  return `The provider billed ${billed.length} calls. The ledger has ${exact.length} of them exactly, and ${estimates} estimates for the other ${unreported}. It counts ${retries} as retries.`;
}

/** The processes and folders of sandboxes under a temporary folder. */
export function sandboxesIn(temp: string): string[] {
  const isSandbox = (pid: string): boolean => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(temp);
    } catch {
      return false;
    }
  };
  return [
    ...readdirSync("/proc").filter(isSandbox),
    ...readdirSync(temp).filter((name) => name.includes("sandboxes")),
  ];
}
