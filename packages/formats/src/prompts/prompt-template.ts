import { type PromptApp, type TranscriptMessage, jsonSchema } from "@evalfarm/protocol";
import { type Json, UserError, asText, isRecord } from "@evalfarm/util";
import * as z from "zod";
import { parseJsonText } from "../json-text.ts";
import { describeIssue, parseOrThrow } from "../schema-problems.ts";
import { requireUtf8 } from "../text-file.ts";
import { messagesIn } from "./input-messages.ts";
import { fillJson, fillText, inTemplate, inputValues, namesIn, unfilledIn } from "./template.ts";

const objectSchema = z.record(z.string(), jsonSchema);

/** Accepts OpenAI's and Anthropic's own forms of a tool too. */
function flatTool(tool: unknown): unknown {
  if (!isRecord(tool)) return tool;
  const { function: inner, ...outer } = tool;
  const { type, input_schema, ...flat } = { ...outer, ...(isRecord(inner) && inner) };
  const isFunction = type === undefined || type === "function" || type === "custom";
  return { parameters: input_schema, ...flat, ...(!isFunction && { type }) };
}

const toolSchema = z.strictObject({
  name: z.string().min(1),
  description: z.string().optional(),
  parameters: objectSchema.default({ type: "object", properties: {} }),
  strict: z.boolean().optional(),
  result: jsonSchema.optional(),
});
export const toolsSchema = z.array(z.preprocess(flatTool, toolSchema));
export type PromptTool = z.infer<typeof toolSchema>;

/** What a model is asked for one case. */
export interface PromptRequest {
  messages: TranscriptMessage[];
  tools: PromptTool[];
  schema: Record<string, Json> | undefined;
}

export interface PromptTemplate {
  /** Whether anything of a case's input reaches the model. */
  usesInput: boolean;
  /** Words in braces that stay text, such as `{{ city }}`, each by its word. */
  unfilled: ReadonlyMap<string, string>;
  /** @throws UserError if the input does not fit the templates. */
  render(input: Json): PromptRequest;
}

/**
 * @param prompt with its placeholders filled.
 * @param read gives a workspace file's content, or undefined if there is none.
 * @throws UserError for a file that is missing or malformed.
 */
export async function loadPrompt(
  prompt: PromptApp,
  read: (path: string) => Promise<Uint8Array | undefined>,
): Promise<PromptTemplate> {
  async function textOf(key: "system" | "user" | "tools" | "schema"): Promise<string | undefined> {
    const path = prompt[key];
    if (path === undefined) return undefined;
    const content = await read(path);
    // Editors end a file with a line break, which its author does not mean to send. Git may have changed their kind.
    if (content) return requireUtf8(path, content).replace(/\r\n?/g, "\n").replace(/\n$/, "");
    throw new UserError(
      `run.${key} names the file ${JSON.stringify(path)}, which the workspace lacks, or leaves out as ignored, a link, a credential or one of the eval's own files. Put it there, or correct the path.`,
    );
  }
  async function jsonOf<Value>(
    key: "tools" | "schema",
    schema: z.ZodType<Value>,
  ): Promise<Value | undefined> {
    const [path = "", text] = [prompt[key], await textOf(key)];
    if (text === undefined) return undefined;
    const json = parseJsonText(text, path, "Correct it, and keep placeholders inside quotes.");
    return parseOrThrow(schema, json, (issue) => `${path}: ${describeIssue(issue)}`);
  }
  const [system, user] = [await textOf("system"), await textOf("user")];
  const [tools, schema] = [await jsonOf("tools", toolsSchema), await jsonOf("schema", objectSchema)];

  return {
    usesInput: user === undefined || namesIn(`${system}\n${user}`).some((name) => /^input\b/.test(name)),
    unfilled: unfilledIn(`${system}\n${user}`),
    render(input) {
      const listed = messagesIn(input);
      const messages = listed ?? [{ role: "user", content: asText(input) }];
      const last = messages.findLast(({ role }) => role === "user");
      const values = inputValues(input, listed ? last?.content : input);
      if (last && user !== undefined) {
        last.content = inTemplate(prompt.user ?? "", () => fillText(user, values));
      }
      if (system) {
        const content = inTemplate(prompt.system ?? "", () => fillText(system, values));
        messages.unshift({ role: "system", content });
      }
      const filled = <Value>(path = "", json: Value): Value =>
        json && (inTemplate(path, () => fillJson(json as Json, values)) as Value);
      return { messages, tools: filled(prompt.tools, tools) ?? [], schema: filled(prompt.schema, schema) };
    },
  };
}
