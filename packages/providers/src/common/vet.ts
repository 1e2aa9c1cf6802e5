// A provider that fetches the web for a sandbox could fetch the eval's answers, so such requests are rejected.
// Only the request is visible: a server that browses unasked, under a model name that does not say so, is not caught.
import { globMatcher, isRecord } from "@evalfarm/util";
import { type JsonObject, recordIn, textIn } from "../fields.ts";
import type { Provider } from "../provider.ts";

/** Tools that the client runs itself. An allowlist, because providers keep adding server-side tools. */
const CLIENT_TOOL =
  /^(?:custom|function|namespace|computer|computer_use_preview|local_shell|apply_patch|tool_search\w*|(?:bash|text_editor|computer|computer_toolset|browser_toolset|memory|wait)_\d{8})$/;

/** Settings that turn on server-side actions, or refer to tools that the request does not show. */
const SERVER_SETTINGS = [
  "mcp_servers",
  "container",
  "web_search_options",
  "search_parameters",
  "enable_search",
  "plugins",
  "data_sources",
];

/** Gemini's server-side tools, which routers forward. Each is named by a key, and has no `type`. */
const KEYED_TOOL =
  /^(?:google|url_?context|enterprise_?web|code_?execution|retrieval|file_?search|mcp_?servers|\w+ai_?search)/i;
/** Fields for inline content or an id, in which some servers also accept a URL. */
const MAY_HOLD_URL: ReadonlySet<string> = new Set(["file_data", "file_id", "data"]);
/** Gemini's and Bedrock's fields for a file that the provider fetches from the web, or reaches in the account's storage. */
const LOCATION = /^(?:(?:file|gcs|s3|storage)_?uri|s3_?location)$/;

const SEARCHING_MODEL = /(?<!re)search|deep-research|:online\b|(?:^|\/)(?:sonar|compound)\b/i;

/** Fields that hold the client's own data or schemas. They may contain any key, so they are not searched. */
const USER_DATA: ReadonlySet<string> = new Set(
  [
    "input_schema",
    "input_examples",
    "parameters",
    "output_schema",
    "schema",
    "json_schema",
    "response_schema",
    "response_json_schema",
    "response_format",
    "structured_outputs",
    "guided_json",
    "properties",
    "$defs",
    "arguments",
    "env",
    "metadata",
    "client_metadata",
    "request_metadata",
    "part_metadata",
    "labels",
    "function_declarations",
    // These hold it only under one parent.
    "function_call.args",
    "function_response.response",
    "tool_use.input",
    "content.json",
    // Gemini and Bedrock write names in camelCase.
  ].flatMap((name) => [name, name.replaceAll("_", "")]),
);

/** A way to the web: a server-side tool, setting or model by name, or a URL to download. */
export type WebAccess = { tool: string } | { url: string };

function* accessByTool(tool: unknown): Generator<WebAccess> {
  for (const [key, type] of Object.entries(recordIn(tool))) {
    if (KEYED_TOOL.test(key)) yield { tool: key };
    if (key === "systemTool") yield { tool: textIn(recordIn(type)["name"]) || key };
    if (key.toLowerCase() !== "type" || type === null) continue;
    const isLocalShell = type === "shell" && recordIn(recordIn(tool)["environment"])["type"] === "local";
    if (!isLocalShell && !CLIENT_TOOL.test(textIn(type))) yield { tool: textIn(type) || "unnamed" };
  }
}

/** @param parent the key that holds `value`. A `type` exempts an object only where the APIs define that type. */
function* accessWithin(value: unknown, parent: string): Generator<WebAccess> {
  if (Array.isArray(value)) for (const item of value) yield* accessWithin(item, parent);
  if (!isRecord(value)) return;
  const isToolCall = parent === "content" && textIn(value["type"]).endsWith("tool_use");
  // Results of an earlier search cite URLs, which are not fetched.
  const isCitation =
    !/url$|^source$/.test(parent) && /citation|_result(?:_location)?$/.test(textIn(value["type"]));
  for (const [written, child] of Object.entries(value)) {
    // Servers written in Go match keys whatever their case.
    const key = written.toLowerCase();
    if (USER_DATA.has(key) || USER_DATA.has(`${parent}.${key}`) || (isToolCall && key === "input")) continue;
    if (key === "tools") for (const tool of [child].flat()) yield* accessByTool(tool);
    if (key === "definition") yield* accessByTool(child);
    const isUrlField =
      /(?:^|_)url$/.test(key) && !isCitation && !(key === "server_url" && value["type"] === "mcp");
    if (
      (isUrlField && textIn(child) !== "" && !/^data:/i.test(textIn(child))) ||
      (MAY_HOLD_URL.has(key) && value["type"] !== "text" && /^https?:/i.test(textIn(child)))
    ) {
      yield { url: textIn(child) };
    }
    if (LOCATION.test(key) && child && !/^data:/i.test(textIn(child))) {
      yield { url: textIn(recordIn(child)["uri"] ?? child) };
    }
    yield* accessWithin(child, key);
  }
}

export function* accessByRequest(request: JsonObject): Generator<WebAccess> {
  for (const [written, value] of Object.entries(request)) {
    const key = written.toLowerCase();
    const isSet = Array.isArray(value) ? value.length > 0 : Boolean(value);
    if (isSet && SERVER_SETTINGS.includes(key)) yield { tool: key };
    // A stored prompt brings its own tools.
    if (key === "prompt" && isRecord(value)) yield { tool: key };
    if (key !== "model" && key !== "models") continue;
    for (const model of [value].flat().map(textIn)) {
      // Only a fine-tuned model's base counts: its owner chose the rest of the name.
      if (SEARCHING_MODEL.test(model.replace(/^(ft:[^:]*):.*/, "$1"))) yield { tool: model };
    }
  }
  // An MCP server always has a URL, so `allow_tools` alone decides on it.
  yield* accessWithin({ ...request, mcp_servers: null }, "");
}

/** @param ownAccess finds the ways to the web that only this provider has, besides the well-known ones. */
export function vetter(ownAccess: (request: JsonObject) => Iterable<WebAccess> = () => []): Provider["vet"] {
  return (request, { name, allow_tools, allow_urls }) => {
    if (request["background"]) return "a background response cannot be metered. Leave out background";
    for (const access of [...accessByRequest(request), ...ownAccess(request)]) {
      if ("tool" in access && !globMatcher(allow_tools)(access.tool)) {
        return `"${access.tool.slice(0, 100)}" would have the provider act outside the sandbox, where it could fetch the answers. The operator may list it in allow_tools of [upstreams.${name}]`;
      }
      if ("url" in access && !allow_urls) {
        return `the provider would download ${access.url.slice(0, 100)}, which could hold the answers. Send the content inline, or have the operator set allow_urls in [upstreams.${name}]`;
      }
    }
    return undefined;
  };
}
