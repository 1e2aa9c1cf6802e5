import { strictConfigSchema } from "@evalfarm/graders";
import { graderRoleSchema } from "@evalfarm/protocol";
import { isRecord } from "@evalfarm/util";
import type * as z from "zod";
import { describeIssue, keyPath, unknownKey } from "../schema-problems.ts";
import type { WrittenConfig } from "./toml.ts";
import { valueAt } from "../value-at.ts";

const { shape } = strictConfigSchema;
/** Without `user` and `name`, which released configs may have in a variant, or as a variable or a placeholder. */
const TOP_LEVEL_KEYS = Object.keys(shape).filter((key) => key !== "user" && key !== "name");
/** The tables that an unknown key may have been meant for. */
const TABLES = ["sandbox", "grader", "propose_sandbox"] as const;

export function describeConfigIssue(issue: z.core.$ZodIssue): string {
  if (issue.code !== "unrecognized_keys") return describeIssue(issue);
  const [key = ""] = issue.keys;
  const table = keyPath(issue.path);
  if (table !== "" && TOP_LEVEL_KEYS.includes(key)) return misplaced(key, `[${table}]`);
  if (table === "grader" && Object.hasOwn(graderRoleSchema.shape, key)) {
    return `\`${key}\` is for one of several graders. Write [[graders]] in place of [grader], with a \`name\`.`;
  }
  const home = table !== "propose" && TABLES.find((name) => Object.hasOwn(shape[name].unwrap().shape, key));
  return `${unknownKey(issue)} ${home ? `Move it below a [${home}] header.` : issue.message}`;
}

/** Finds a top-level key in a table that would take it without complaint, as a placeholder or a variable. */
export function findMisplacedKey(written: WrittenConfig): string | undefined {
  const at = (path: string): unknown => valueAt(written, path);
  const words = ["run", "evaluate", "agent", "propose", "grader.command"]
    .map(at)
    .concat([written["graders"]].flat().map((table) => (isRecord(table) ? table["command"] : null)))
    .flatMap((command) => (isRecord(command) ? JSON.stringify(command) : command))
    .filter((word) => typeof word === "string");
  const isPlaceholder = (key: string): boolean => words.some((word) => word.includes(`{${key}}`));
  const openTables: [string, unknown][] = [
    ["[matrix]", written["matrix"]],
    ["[[variants]]", Array.isArray(written["variants"]) ? written["variants"].at(-1) : undefined],
    ["[sandbox.env]", at("sandbox.env")],
    ["[propose_sandbox.env]", at("propose_sandbox.env")],
  ];
  for (const [header, table] of openTables) {
    // A variant has a `name` of its own.
    const keys = Object.keys(isRecord(table) ? table : {}).filter(
      (name) => header !== "[[variants]]" || name !== "name",
    );
    const key = keys.find((name) => TOP_LEVEL_KEYS.includes(name) && !isPlaceholder(name));
    if (key) return misplaced(key, header);
  }

  // These two are also the names of columns, so only the value gives them away.
  const heldOut = at("columns.held_out");
  if (typeof heldOut === "string" && heldOut.endsWith(".json")) return misplaced("held_out", "[columns]");
  if (typeof at("columns.timeout_seconds") === "number") return misplaced("timeout_seconds", "[columns]");
  return undefined;
}

function misplaced(key: string, header: string): string {
  return `\`${key}\` is a top-level key, but is below ${header} and so belongs to that table. Move it above the first [table] header.`;
}
