import { posix } from "node:path";
import type { LanguageModelV3CallOptions } from "@ai-sdk/provider";
import { type PromptTemplate, loadPrompt } from "@evalfarm/formats";
import type { Session } from "@evalfarm/gateway";
import type { Blobs, Hash, PromptApp } from "@evalfarm/protocol";
import { type Json, UserError, asText } from "@evalfarm/util";
import { byPath, filesOf, readTree } from "@evalfarm/workspace";
import { LRUCache } from "lru-cache";
import type { JobServices } from "../command.ts";
import type { Responder } from "../responder.ts";
import { attachedFiles } from "./attachments.ts";
import { fromSdkReply, toSdkMessages } from "./sdk-messages.ts";
import { connectSdkModel } from "./sdk-model.ts";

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

/** A prompt as the app. */
export async function promptResponder(
  inputs: PromptInputs,
  session: Session,
  { gateway, blobs }: JobServices,
): Promise<Responder> {
  const { model: name, temperature } = inputs.prompt;
  const { messages: transcript, tools, schema } = (await templateOf(inputs, blobs)).render(inputs.input);
  const files = await attachedFiles(inputs.attachments, blobs);
  const model = await connectSdkModel(inputs.prompt, session, gateway, schema);
  const request: LanguageModelV3CallOptions = {
    prompt: toSdkMessages(transcript, 0, files),
    temperature: temperature as number | undefined,
    responseFormat: schema && { type: "json", schema },
    tools: tools.map(({ parameters, result: _, ...tool }) => ({
      type: "function",
      inputSchema: parameters,
      ...tool,
    })),
  };
  const notes = new Set<string>();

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
        const generated = await model(request);
        for (const warning of generated.warnings) notes.add(`${name}: ${warning}`);
        const [reply, resent] = fromSdkReply(generated.content);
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
