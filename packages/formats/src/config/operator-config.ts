import { type OperatorConfig, upstreamNameSchema, upstreamTableSchema } from "@evalfarm/protocol";
import { APIS, PROVIDERS, operatorFileSchema } from "@evalfarm/providers";
import { LIMITS, UserError } from "@evalfarm/util";
import type * as z from "zod";
import { describeIssue, keyPath, parseOrThrow, unknownKey } from "../schema-problems.ts";
import { type FileKind, readTextFile } from "../text-file.ts";
import { parseToml } from "./toml.ts";

const OPERATOR_FILE: FileKind = {
  noun: "operator's config",
  maxBytes: LIMITS.configBytes,
  ifTooLarge: "Check that this is the TOML file.",
};

/** llama.cpp's default number of slots. Waiting in a server's own queue would count against an attempt's timeout. */
const LOCAL_CONCURRENCY = 4;

function describe(issue: z.core.$ZodIssue): string {
  // Do not quote the value: a header may contain a secret.
  if (issue.path.includes("headers")) {
    return `\`${keyPath(issue.path)}\` must be a header's name, set to ASCII text on one line.`;
  }
  if (issue.path.includes("key_header")) {
    return `\`${keyPath(issue.path)}\` must be a header's name alone, such as "api-key".`;
  }
  if (issue.code !== "unrecognized_keys") return describeIssue(issue);
  const [key = ""] = issue.keys;
  if (/^(?:api_)?key$/.test(key)) {
    return `${unknownKey(issue)} Keep the key in a variable, and name that in \`key_env\`.`;
  }
  const isCutAtDot = issue.path.length === 4 && /^\d/.test(key);
  return `${unknownKey(issue)} ${isCutAtDot ? "Put a model's name in quotes if it has a dot." : issue.message}`;
}

function findProblem({ upstreams }: OperatorConfig): string | undefined {
  for (const [name, { api, base_url, key_env }] of Object.entries(upstreams)) {
    const table = `[upstreams.${name}]`;
    if (!upstreamNameSchema.safeParse(name).success) {
      return `${table} must be named with lower-case letters, digits and _.`;
    }
    if (key_env !== undefined && !/^(?:[A-Z_][A-Z\d_]*)?$/.test(key_env)) {
      return `\`key_env\` in ${table} must be the name of a variable in capitals, such as "MY_API_KEY", and not the key itself.`;
    }
    const isBuiltIn = PROVIDERS.has(name) && (api ?? name) === name;
    if (!isBuiltIn && (!api || !base_url)) {
      const names = [...APIS.keys()].map((known) => `"${known}"`).join(", ");
      return `${table} needs both \`api\` (${names}) and \`base_url\`.`;
    }
  }
  return undefined;
}

/** The upstream `local`, with whatever else the operator's config says of it. */
function withLocalModel(config: OperatorConfig, address: string): OperatorConfig {
  const url = URL.parse(address.includes("://") ? address : `http://${address}`);
  if (
    !url ||
    !/^https?:$/.test(url.protocol) ||
    url.username ||
    url.password ||
    !(url.port || address.includes("://"))
  ) {
    throw new UserError(
      "--local-model takes the server's URL, such as http://127.0.0.1:11434, with no password in it.",
    );
  }
  const written = config.upstreams["local"] ?? upstreamTableSchema.parse({});
  const { api = "openai", concurrency = LOCAL_CONCURRENCY } = written;
  if (api === "openai" && url.pathname === "/") url.pathname = "/v1";
  const local = { ...written, api, concurrency, base_url: url.href };
  return { ...config, upstreams: { ...config.upstreams, local } };
}

/**
 * Returns the defaults if there is no path.
 * @param localModel the value of --local-model.
 */
export async function readOperatorConfig(
  path: string | undefined,
  localModel?: string,
): Promise<OperatorConfig> {
  const written = path ? parseToml(await readTextFile(path, OPERATOR_FILE), path, false) : {};
  const parsed = parseOrThrow(operatorFileSchema, written, (issue) => `${path}: ${describe(issue)}`);
  const config = localModel ? withLocalModel(parsed, localModel) : parsed;
  const problem = findProblem(config);
  if (problem) throw new UserError(`${path}: ${problem}`);
  return config;
}
