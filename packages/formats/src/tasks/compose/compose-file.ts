import { parseEnv } from "node:util";
import { LIMITS, UserError, messageOf } from "@evalfarm/util";
import { describeIssue, keyPath, parseOrThrow } from "../../schema-problems.ts";
import { type FileKind, readTextFile } from "../../text-file.ts";
import { type ComposeFile, composeSchema } from "./compose-schema.ts";
import { type Variables, interpolate } from "./interpolate.ts";

const KIND: FileKind = {
  noun: "Compose file",
  maxBytes: LIMITS.configBytes,
  ifTooLarge: "Put data in an image.",
};
/** In these mappings a key that starts with `x-` is a name, not an extension. */
const NAMED = new Set(["services", "networks", "volumes", "depends_on", "environment", "args"]);

export function unsupported(what: string): never {
  throw new UserError(
    `asks for ${what}, which evalfarm does not support. Leave the task out with exclude_cases or --case.`,
  );
}

/** Fills in every value, and drops the extensions. */
function filled(value: unknown, variables: Variables, parent = ""): unknown {
  if (typeof value === "string") return interpolate(value, variables);
  if (Array.isArray(value)) return value.map((item) => filled(item, variables));
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).filter(([key]) => NAMED.has(parent) || !key.startsWith("x-"));
  return Object.fromEntries(entries.map(([key, item]) => [key, filled(item, variables, key)]));
}

async function parseYaml(text: string): Promise<unknown> {
  const { default: yaml } = await import("yaml");
  const document = yaml.parseDocument(text, { merge: true });
  const [problem] = [...document.errors, ...document.warnings];
  try {
    if (problem) throw problem;
    // Through JSON, which refuses an anchor that contains itself.
    return JSON.parse(JSON.stringify(document.toJS() ?? {}));
  } catch (error) {
    throw new UserError(`cannot be read as YAML: ${messageOf(error).split("\n")[0]}`);
  }
}

export async function readComposeFile(path: string, variables: Variables): Promise<ComposeFile> {
  const written = filled(await parseYaml(await readTextFile(path, KIND)), variables);
  return parseOrThrow(composeSchema, written, (issue) =>
    issue.code === "unrecognized_keys"
      ? unsupported(issue.keys.map((key) => `\`${keyPath([...issue.path, key])}\``).join(" and "))
      : `is not valid: ${describeIssue(issue)}`,
  );
}

/** Values may use the variables and the file's other values, unless they are in single quotes. */
export async function readEnvFile(path: string, variables: Variables): Promise<Variables> {
  const text = await readTextFile(path, KIND);
  const written = parseEnv(text) as Variables;
  const values: Record<string, string> = {};
  for (const [, key = "", quote] of text.matchAll(/^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*('?)/gm)) {
    const value = written[key];
    if (value !== undefined) values[key] = quote ? value : interpolate(value, { ...values, ...variables });
  }
  return values;
}
