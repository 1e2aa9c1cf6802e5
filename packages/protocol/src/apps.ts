// What a config's `run` may be: a command for a sandbox, or a table that the worker itself acts on.
import * as z from "zod";
import { jsonSchema } from "./json.ts";
import { fillPlaceholders } from "./placeholders.ts";

export const plainTextSchema = z
  .string()
  .refine((value) => !value.includes("\0"), "must not hold a NUL character");
export const nonEmptyTextSchema = plainTextSchema.min(1);

export const commandSchema = z
  .array(plainTextSchema, 'must be a list of arguments, such as ["{python}", "app.py"]; no shell splits it')
  .refine((command) => Boolean(command[0]), "must start with a program");

const placeholder = z.string().regex(/^\{[\w-]+\}$/, 'must be a number, or a placeholder such as "{size}"');
const optionalText = plainTextSchema.optional();

/** Each text may have the variants' placeholders. One that is then empty counts as not set. */
export const promptSchema = z.strictObject({
  model: nonEmptyTextSchema.describe("For a prompt: the model's name."),
  upstream: nonEmptyTextSchema.describe("The upstream that serves the model."),
  system: optionalText.describe(
    "A workspace file with the system prompt. In it, `{input}` and `{input.field}` stand for the case's, `{{input}}` is a plain `{input}`, and other braces are text.",
  ),
  user: optionalText.describe(
    "A file with the user's message, written like `system`. Default: the input. If that is a list of messages, this is the last one.",
  ),
  tools: optionalText.describe(
    "A JSON file that lists tools, each with `name`, `description` and `parameters`. A call gets the tool's `result`. Without one, it ends the attempt, and is the output unless there is text.",
  ),
  schema: optionalText.describe("A file with the JSON Schema that the reply must follow."),
  effort: optionalText.describe("Sent as the API's reasoning effort."),
  max_tokens: z
    .union([z.int().positive(), placeholder], "must be a whole number above 0")
    .optional()
    .describe("The maximum length of a reply. Default: 16,000 on Anthropic's API, else the server's."),
  temperature: z
    .union([z.number().nonnegative(), placeholder], "must be a number from 0")
    .optional()
    .describe("Default: the server's."),
});
export type PromptApp = z.infer<typeof promptSchema>;

export const PROMPT_FILES = ["system", "user", "tools", "schema"] as const;

const serviceSchema = z.strictObject({
  service: nonEmptyTextSchema.describe('For a deployed endpoint: an upstream with `api = "http"`.'),
  method: z
    .enum(["GET", "POST", "PUT", "PATCH", "DELETE"])
    .optional()
    .describe("Default: `POST` with a `body`, else `GET`."),
  path: plainTextSchema
    .regex(/^(?:[/?]|$)/, "must start with /, since it follows the upstream's base_url")
    .default("")
    .describe(
      "The path and query under its base URL. Here and in `headers` and `body`: `{input}`, `{input.field}`, `{messages}` for the conversation, and `{session}`, an id for each attempt. Values are percent-encoded.",
    ),
  headers: z
    .record(z.string().regex(/^[\w-]+$/), z.string().regex(/^[ -~]*$/, "must be ASCII on one line"))
    .optional()
    .describe("A value that is not plain ASCII is percent-encoded. Credentials belong in the upstream."),
  body: jsonSchema
    .optional()
    .describe(
      "A table is sent as JSON, where a lone placeholder keeps its value's type. In text, values are escaped for the `content-type`.",
    ),
  output: nonEmptyTextSchema
    .optional()
    .describe("The answer's path in a JSON reply, such as `choices.0.text`. Default: the whole reply."),
});
export type ServiceApp = z.infer<typeof serviceSchema>;

/** The apps that need no sandbox. */
export const directAppSchema = z.union([promptSchema, serviceSchema]);
export type DirectApp = z.infer<typeof directAppSchema>;

export const appSchema = z.union(
  [commandSchema, ...directAppSchema.options],
  'must be a list of arguments, such as ["{python}", "app.py"], which no shell splits, or a table such as { model = "…", upstream = "…" } or { service = "…", path = "/…" }',
);
export type App = z.infer<typeof appSchema>;

export function isCommand(app: App): app is string[] {
  return Array.isArray(app);
}

export function isPrompt(app: App): app is PromptApp {
  return "model" in app;
}

/** The texts of an app that may have placeholders. */
export function appWords(app: App = []): string[] {
  const textsIn = (value: unknown): string[] =>
    typeof value === "string"
      ? [value]
      : typeof value === "object" && value
        ? Object.values(value).flatMap(textsIn)
        : [];
  return textsIn(app);
}

export function fillPrompt(prompt: PromptApp, values: Readonly<Record<string, string>>): PromptApp {
  const filled = Object.entries(prompt).flatMap(([key, written]) => {
    const [value] = typeof written === "string" ? fillPlaceholders([written], values) : [written];
    const isNumber = key === "max_tokens" || key === "temperature";
    return value === "" || value === undefined ? [] : [[key, isNumber ? Number(value) : value]];
  });
  return Object.fromEntries(filled) as PromptApp;
}

/** The upstream that a variant of the app calls from outside any sandbox. Empty for a command. */
export function appUpstream(app: App, values: Readonly<Record<string, string>>): string[] {
  return isCommand(app) ? [] : fillPlaceholders([isPrompt(app) ? app.upstream : app.service], values);
}

/** The workspace files that a prompt reads, in any variant. For a command, its words, some of which may be files. */
export function filesNamedBy(
  app: App = [],
  variants: readonly { values: Record<string, string> }[],
): string[] {
  if (!isPrompt(app)) return isCommand(app) ? app : [];
  const prompts = variants.map(({ values }) => fillPrompt(app, values));
  return [...new Set(prompts.flatMap((prompt) => PROMPT_FILES.flatMap((key) => prompt[key] ?? [])))];
}
