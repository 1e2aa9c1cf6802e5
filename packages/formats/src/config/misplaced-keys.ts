import { strictConfigSchema } from "@evalfarm/graders";
import { builtInProposerSchema } from "@evalfarm/protocol";
import { isRecord } from "@evalfarm/util";
import type * as z from "zod";
import { keyPath, suggestKey } from "../schema-problems.ts";
import type { WrittenConfig } from "./toml.ts";

const { shape } = strictConfigSchema;
const TOP_LEVEL_KEYS = Object.keys(shape);
const TABLE_KEYS = new Map<string, string[]>([
  ["sandbox", Object.keys(shape.sandbox.unwrap().shape)],
  ["grader", Object.keys(shape.grader.unwrap().shape)],
  ["columns", Object.keys(shape.columns.unwrap().shape)],
  ["propose", Object.keys(builtInProposerSchema.shape)],
  ["propose_sandbox", Object.keys(shape.propose_sandbox.unwrap().shape)],
]);

export function describeUnknownKey(issue: z.core.$ZodIssueUnrecognizedKeys): string {
  const [key = ""] = issue.keys;
  const table = keyPath(issue.path);
  if (table !== "" && TOP_LEVEL_KEYS.includes(key)) return misplaced(key, `[${table}]`);

  const unknown = table === "" ? `unknown key \`${key}\`.` : `unknown key \`${key}\` in [${table}].`;
  const home = [...TABLE_KEYS].find(([, keys]) => keys.includes(key));
  if (home && !["columns", "propose"].includes(home[0]) && table !== "propose") {
    return `${unknown} Move it below a [${home[0]}] header.`;
  }
  const known = table === "" ? TOP_LEVEL_KEYS : TABLE_KEYS.get(table);
  return `${unknown} ${known ? suggestKey(key, known) : "Remove it."}`;
}

/** Finds a top-level key in a table that would take it without complaint, as a placeholder or a variable. */
export function findMisplacedKey(written: WrittenConfig): string | undefined {
  const commands = [
    written["run"],
    written["evaluate"],
    written["propose"],
    at(written["grader"], "command"),
  ];
  const words = commands
    .flatMap((command) => (isRecord(command) ? Object.values(command) : command))
    .filter((word) => typeof word === "string");
  const isPlaceholder = (key: string): boolean => words.some((word) => word.includes(`{${key}}`));
  const openTables: [string, unknown][] = [
    ["[matrix]", written["matrix"]],
    ["[[variants]]", Array.isArray(written["variants"]) ? written["variants"].at(-1) : undefined],
    ["[sandbox.env]", at(written["sandbox"], "env")],
    ["[propose_sandbox.env]", at(written["propose_sandbox"], "env")],
  ];
  for (const [header, table] of openTables) {
    const keys = isRecord(table) ? Object.keys(table) : [];
    const key = keys.find((name) => TOP_LEVEL_KEYS.includes(name) && !isPlaceholder(name));
    if (key) return misplaced(key, header);
  }

  // These two are also the names of columns, so only the value gives them away.
  const heldOut = at(written["columns"], "held_out");
  if (typeof heldOut === "string" && heldOut.endsWith(".json")) return misplaced("held_out", "[columns]");
  if (typeof at(written["columns"], "timeout_seconds") === "number") {
    return misplaced("timeout_seconds", "[columns]");
  }
  return undefined;
}

function at(table: unknown, key: string): unknown {
  return isRecord(table) ? table[key] : undefined;
}

function misplaced(key: string, header: string): string {
  return `\`${key}\` is a top-level key, but stands below ${header} and so belongs to that table. Move it above the first [table] header.`;
}
