import { globMatcher, isRecord } from "@evalfarm/util";
import { type Body, recordIn, textIn } from "./dialects/dialect.ts";
import type { Upstream } from "./upstreams.ts";

/** Tools that the caller runs itself. Providers keep adding their own, so every other kind is refused. */
const CLIENT_TOOL =
  /^(?:custom|function|namespace|computer|computer_use_preview|local_shell|apply_patch|tool_search\w*|(?:bash|text_editor|computer|computer_toolset|browser_toolset|memory|wait)_\d{8})$/;

/** Settings that have the provider act on its own, or that name tools which cannot be seen here. */
const SERVER_SETTINGS = [
  "mcp_servers",
  "container",
  "web_search_options",
  "search_parameters",
  "enable_search",
  "plugins",
  "data_sources",
];

/** Routers pass Gemini's own tools on, which are known by a key and have no type. */
const KEYED_TOOL = /^(?:google|url_?context|enterprise_?web|code_?execution|retrieval)/i;
/** These hold content or an id, and some servers also take a URL there. */
const MAY_BE_ADDRESS: ReadonlySet<string> = new Set(["file_data", "file_id", "file_uri", "data"]);

const SEARCHING_MODEL = /(?<!re)search|deep-research|:online\b|(?:^|\/)(?:sonar|compound)\b/i;

/** The caller's own data and schemas, in which any key may stand. */
const USER_DATA: ReadonlySet<string> = new Set([
  "input_schema",
  "input_examples",
  "parameters",
  "output_schema",
  "schema",
  "json_schema",
  "response_schema",
  "response_format",
  "structured_outputs",
  "guided_json",
  "properties",
  "$defs",
  "arguments",
  "env",
  "metadata",
  "client_metadata",
]);

/** What a request would have the provider fetch: a tool or setting by its name, or a URL. */
type Reach = { tool: string } | { url: string };

function* reachOfTool(tool: unknown): Generator<Reach> {
  for (const [key, type] of Object.entries(recordIn(tool))) {
    if (KEYED_TOOL.test(key)) yield { tool: key };
    if (key.toLowerCase() !== "type" || type === null) continue;
    const isLocalShell = type === "shell" && recordIn(recordIn(tool)["environment"])["type"] === "local";
    if (!isLocalShell && !CLIENT_TOOL.test(textIn(type))) yield { tool: textIn(type) || "unnamed" };
  }
}

/** @param parent the key that it stands under. A `type` counts only where the APIs have such a thing. */
function* reachWithin(value: unknown, parent: string): Generator<Reach> {
  if (Array.isArray(value)) for (const item of value) yield* reachWithin(item, parent);
  if (!isRecord(value)) return;
  const isToolCall = parent === "content" && textIn(value["type"]).endsWith("tool_use");
  // An earlier search's results name their sources, and fetch nothing.
  const isSource =
    !/url$|^source$/.test(parent) && /citation|_result(?:_location)?$/.test(textIn(value["type"]));
  for (const [written, child] of Object.entries(value)) {
    // Servers written in Go match keys whatever their case.
    const key = written.toLowerCase();
    if (USER_DATA.has(key) || (isToolCall && key === "input")) continue;
    if (key === "tools") for (const tool of [child].flat()) yield* reachOfTool(tool);
    if (key === "definition") yield* reachOfTool(child);
    const isAddress =
      /(?:^|_)url$/.test(key) && !isSource && !(key === "server_url" && value["type"] === "mcp");
    if (
      (isAddress && textIn(child) !== "" && !/^data:/i.test(textIn(child))) ||
      (MAY_BE_ADDRESS.has(key) && value["type"] !== "text" && /^https?:/i.test(textIn(child)))
    ) {
      yield { url: textIn(child) };
    }
    yield* reachWithin(child, key);
  }
}

function* reachOf(request: Body): Generator<Reach> {
  for (const [written, value] of Object.entries(request)) {
    const key = written.toLowerCase();
    const isSet = Array.isArray(value) ? value.length > 0 : Boolean(value);
    if (isSet && SERVER_SETTINGS.includes(key)) yield { tool: key };
    // A stored prompt brings its own tools.
    if (key === "prompt" && isRecord(value)) yield { tool: key };
    if (key !== "model" && key !== "models") continue;
    for (const model of [value].flat().map(textIn)) {
      // What follows a fine-tuned model's base is its owner's own name for it.
      if (SEARCHING_MODEL.test(model.replace(/^(ft:[^:]*):.*/, "$1"))) yield { tool: model };
    }
  }
  // An allowed MCP server has a URL by its nature.
  yield* reachWithin({ ...request, mcp_servers: null }, "");
}

/** Why a request could bring the sandbox something from the web, if it could and the operator has not allowed it. */
export function findWebAccess(
  request: Body,
  { name, allow_tools, allow_urls }: Upstream,
): string | undefined {
  for (const reach of reachOf(request)) {
    if ("tool" in reach && !globMatcher(allow_tools)(reach.tool)) {
      return `"${reach.tool.slice(0, 100)}" would have the provider act outside the sandbox, where it could fetch the answers. The operator may list it in allow_tools of [upstreams.${name}]`;
    }
    if ("url" in reach && !allow_urls) {
      return `the provider would download ${reach.url.slice(0, 100)}, which could hold the answers. Send the content inline, or have the operator set allow_urls in [upstreams.${name}]`;
    }
  }
  return undefined;
}
