import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { strictConfigSchema } from "@evalfarm/graders";
import type { Config, Gate, Variant } from "@evalfarm/protocol";
import { LIMITS, UserError, isRecord } from "@evalfarm/util";
import { stringify } from "smol-toml";
import { parseOrThrow } from "../schema-problems.ts";
import { type FileKind, readTextFile } from "../text-file.ts";
import { findConflict } from "./conflicts.ts";
import { describeConfigIssue, findMisplacedKey } from "./misplaced-keys.ts";
import { findUnknownPlaceholder } from "./placeholders.ts";
import { parseToml } from "./toml.ts";
import { expandVariants } from "./variants.ts";

export const CONFIG_FILE: FileKind = {
  noun: "config file",
  maxBytes: LIMITS.configBytes,
  ifTooLarge: "Check that this is the TOML config, and keep data in files of its own.",
  ifFolder: "For a folder of tasks, add --agent.",
};

export interface AgentFlags {
  /** A name, or NAME@VERSION. */
  agent?: string;
  model?: string;
  upstream?: string;
  /** An audit brings its own agents, so the config needs none. */
  audit?: boolean;
}

/** The config's `agent` with the flags applied. Another agent keeps nothing of it but its model. */
function withFlags(written: unknown, { agent, model, upstream }: AgentFlags): unknown {
  if ((agent ?? model ?? upstream) === undefined) return written;
  const own = isRecord(written) ? written : { name: written };
  const [name = own["name"], version] = agent?.split(/@(.*)/s) ?? [];
  if (typeof name !== "string") {
    throw new UserError("--model and --upstream are for a ready agent. Add --agent.");
  }
  const given = Object.entries({ name, version, model, upstream }).filter(([, value]) => value !== undefined);
  const kept = name === own["name"] ? own : "model" in own && { model: own["model"] };
  const table = { ...kept, ...Object.fromEntries(given) };
  return Object.keys(table).length === 1 ? name : table;
}

/** A folder of tasks stands for a config beside it that names nothing else. */
async function configText(path: string, flags: AgentFlags): Promise<string> {
  const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  if (!isFolder || flags.agent === undefined) return readTextFile(path, CONFIG_FILE);
  return stringify({ tasks: basename(resolve(path)), agent: withFlags(undefined, flags) });
}

/** @param flags override the config's agent, and let `path` be a folder of tasks. */
export async function readConfig(
  path: string,
  flags: AgentFlags = {},
): Promise<{ config: Config; variants: Variant[]; text: string }> {
  const refusal = (problem: string): UserError => new UserError(`${path}: ${problem}`);

  const text = await configText(path, flags.audit ? { agent: "nop" } : flags);
  const parsed = parseToml(text, path);
  const agent = flags.audit && "tasks" in parsed ? "nop" : withFlags(parsed["agent"], flags);
  const written = { ...parsed, ...(agent !== undefined && { agent }) };
  if (basename(path) === "task.toml" && ("environment" in parsed || "verifier" in parsed)) {
    throw refusal("this is a task's own file. Give its folder instead.");
  }
  const misplaced = findMisplacedKey(written);
  if (misplaced) throw refusal(misplaced);

  const config = parseOrThrow(
    strictConfigSchema,
    written,
    (issue) => `${path}: ${describeConfigIssue(issue)}`,
  );
  const variants = expandVariants(config, refusal);
  const conflict = findConflict(config) ?? findUnknownPlaceholder(config, variants);
  if (conflict) throw refusal(conflict);
  return { config, variants, text };
}

/** The objective and guardrails of a TOML file: an eval's config, or a file with only those keys. */
export async function readGate(path: string): Promise<Gate> {
  const written = parseToml(await readTextFile(path, CONFIG_FILE), path);
  const { objective, guardrails } = parseOrThrow(
    strictConfigSchema,
    written,
    (issue) => `${path}: ${describeConfigIssue(issue)}`,
  );
  return { objective, guardrails };
}
