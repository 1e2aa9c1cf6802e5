import { posix } from "node:path";
import type {
  LanguageModelV3CallOptions,
  LanguageModelV3Content,
  LanguageModelV3FilePart,
  SharedV3Warning,
} from "@ai-sdk/provider";
import { type PromptTemplate, loadPrompt, mediaTypeOf } from "@evalfarm/formats";
import type { Session } from "@evalfarm/gateway";
import { type Blobs, type Hash, type PromptApp, parseReply } from "@evalfarm/protocol";
import { type Json, UserError, asText, isRecord, messageOf, parseJson, truncate } from "@evalfarm/util";
import { byPath, filesOf, readTree } from "@evalfarm/workspace";
import { LRUCache } from "lru-cache";
import type { JobServices } from "../command.ts";
import { sendThrough } from "../connection.ts";
import { CallFault } from "../metering.ts";
import type { Responder } from "../responder.ts";
import { LANGUAGE_MODELS } from "./language-models.ts";
import { fromSdkReply, toSdkMessages } from "./sdk-messages.ts";

/** Tools give fixed results, so a model that is not done by then is in a loop. */
const MAX_CALLS_PER_TURN = 25;

const templates = new LRUCache<string, PromptTemplate>({ max: 256 });

export interface PromptInputs {
  prompt: PromptApp;
  folder: Hash;
  input: Json;
  attachments: Hash | undefined;
}

async function templateOf({ prompt, folder }: PromptInputs, blobs: Blobs): Promise<PromptTemplate> {
  const key = JSON.stringify([folder, prompt.system, prompt.user, prompt.tools, prompt.schema]);
  const known = templates.get(key);
  if (known) return known;
  const files = byPath(filesOf(await readTree(folder, blobs)));
  const template = await loadPrompt(prompt, async (path) => {
    const file = files.get(posix.normalize(path));
    return file && blobs.read(file.hash);
  });
  templates.set(key, template);
  return template;
}

async function attachedFiles(tree: Hash | undefined, blobs: Blobs): Promise<LanguageModelV3FilePart[]> {
  const parts: LanguageModelV3FilePart[] = [];
  for (const { path, hash } of tree ? filesOf(await readTree(tree, blobs)) : []) {
    const content = await blobs.read(hash);
    // The SDK's own encoding takes a step for each byte.
    const data = Buffer.from(content).toString("base64");
    parts.push({ type: "file", filename: posix.basename(path), mediaType: mediaTypeOf(content) ?? "", data });
  }
  return parts;
}

function describeWarning(warning: SharedV3Warning): string {
  if (warning.type === "other") return warning.message;
  return warning.details ?? `${warning.feature} is not supported`;
}

/** Reads a reply that the gateway accepted and the SDK did not, as from a server that copies an API loosely. */
function looseContent(body: string): LanguageModelV3Content[] | undefined {
  return parseReply((parseJson(body) ?? null) as Json)?.[0]
    ?.flatMap(({ parts }) => parts)
    .flatMap((part): LanguageModelV3Content | [] => {
      if (part.kind === "text") return { type: "text", text: part.text };
      if (part.kind !== "tool_call") return [];
      const input = asText((part.arguments ?? {}) as Json);
      return { type: "tool-call", toolCallId: part.id ?? "", toolName: part.name, input };
    });
}

/** The SDK's `fetch`. It reaches the session alone, whatever the URL's host. */
function fetchThrough(session: Session): typeof fetch {
  return async (url, init) => {
    const { pathname, search } = new URL(url as string);
    const headers = init?.headers as Record<string, string>;
    const request = { method: "POST", path: pathname + search, headers, body: init?.body as string };
    const { status, body } = await sendThrough(session, request);
    return new Response(body, { status });
  };
}

/** A prompt as the app. */
export async function promptResponder(
  inputs: PromptInputs,
  session: Session,
  { gateway, blobs }: JobServices,
): Promise<Responder> {
  const { model: name, upstream, effort, max_tokens, temperature } = inputs.prompt;
  const { messages: transcript, tools, schema } = (await templateOf(inputs, blobs)).render(inputs.input);
  const files = await attachedFiles(inputs.attachments, blobs);
  const { api, url } = gateway.endpointOf(upstream);
  const connect = LANGUAGE_MODELS[api];
  if (!connect) {
    const message = `the upstream "${upstream}" serves no models, since its api is "${api}"`;
    throw new CallFault({ outcome: "halt", message }, null);
  }
  const [fetch, maxTokens] = [fetchThrough(session), max_tokens as number | undefined];
  const { model, options } = await connect({ url, fetch, model: name, effort, maxTokens, schema });
  const request: LanguageModelV3CallOptions = {
    prompt: toSdkMessages(transcript, 0, files),
    temperature: temperature as number | undefined,
    responseFormat: schema && { type: "json", schema },
    tools: tools.map(({ parameters, result: _, ...tool }) => ({
      type: "function",
      inputSchema: parameters,
      ...tool,
    })),
    ...options,
  };
  const notes = new Set<string>();

  async function generate(): Promise<readonly LanguageModelV3Content[]> {
    try {
      const { content, warnings } = await model.doGenerate(request);
      for (const warning of warnings) notes.add(`${name}: ${describeWarning(warning)}`);
      return content;
    } catch (error) {
      const { statusCode, responseBody }: Record<string, unknown> = isRecord(error) ? error : {};
      const content = statusCode === 200 && looseContent(String(responseBody));
      if (content) return content;
      if (statusCode === 200) {
        const message = `the reply of "${upstream}" could not be read: ${truncate(String(responseBody), 200)}`;
        throw new CallFault({ outcome: "error", message }, null);
      }
      if (typeof statusCode === "number") {
        const reason = truncate(messageOf(error) || String(responseBody), 500);
        throw new UserError(`the call to ${name} was refused with ${statusCode}: ${reason}`);
      }
      const isEffort = effort && isRecord(error) && error["argument"] === "providerOptions";
      const reason = isEffort ? `its API has no effort "${effort}"` : messageOf(error);
      throw new UserError(`the call to ${name} could not be made: ${reason}`);
    }
  }

  return {
    transcript,
    notes,
    async respond(message) {
      if (message !== undefined) {
        request.prompt.push(
          ...toSdkMessages(transcript, transcript.push({ role: "user", content: message }) - 1),
        );
      }
      for (let calls = 1; ; calls++) {
        const [reply, resent] = fromSdkReply(await generate());
        const { content, tool_calls: called = [] } = reply;
        const from = transcript.push(reply);
        // Providers refuse an empty message.
        if (resent.content.length > 0) request.prompt.push(resent);
        if (called.length === 0) return content;
        const results = called.map((call) => tools.find((tool) => tool.name === call.name)?.result);
        if (results.includes(undefined) && tools.some(({ result }) => result === undefined)) {
          return content || JSON.stringify(called.map(({ id: _, ...call }) => call));
        }
        if (calls === MAX_CALLS_PER_TURN) {
          throw new UserError(`${name} still called tools after ${calls} calls`);
        }
        for (const [index, { id }] of called.entries()) {
          const result = results[index] === undefined ? "There is no such tool." : results[index];
          transcript.push({ role: "tool", content: asText(result), tool_call_id: id ?? "" });
        }
        request.prompt.push(...toSdkMessages(transcript, from));
      }
    },
  };
}
