import { basename, extname } from "node:path";
import { type Json, isRecord, parseJson, truncate } from "@evalfarm/util";
import * as z from "zod";
import { toTemplate } from "./nunjucks.ts";
import { type Source, Unsupported, isFileReference, parseYaml } from "./source.ts";

const entrySchema = z.looseObject({
  id: z.string().optional(),
  raw: z.string().optional(),
  label: z.string().optional(),
});
const messagesSchema = z.array(
  z.strictObject({ role: z.enum(["system", "user", "assistant"]), content: z.string() }),
);

export interface SourcePrompt {
  name: string;
  /** In Nunjucks. */
  messages: z.infer<typeof messagesSchema>;
}

/** Whether it fits in `run.system` and `run.user`. */
export function isSingleTurn({ messages }: SourcePrompt): boolean {
  return /^(?:system,)?user$/.test(messages.map(({ role }) => role).join());
}

function messagesOf(text: string, where: string): SourcePrompt["messages"] {
  const isChat = /^\s*(?:- role:|\[\s*\{(?![{#]))/.test(text);
  if (!isChat) return [{ role: "user", content: text }];
  // Logic often stands between the messages, where it would be reported as bad syntax.
  if (text.includes("{%")) toTemplate(text);
  // `dump` is how a JSON prompt quotes a variable.
  const json = text.replace(/(?<=:\s*)\{\{\s*([\w.]+)\s*\|\s*dump\s*\}\}/g, '"{{$1}}"');
  const { data } = messagesSchema.safeParse(
    text.trim().startsWith("-") ? parseYaml(text, where) : parseJson(json),
  );
  if (data?.some(({ role }) => role === "user")) return data;
  throw new Unsupported("its messages are not all plain text from the system, the user or the assistant");
}

/** A text file has several prompts between lines of `---`, and a JSONL file has one a line. */
async function textsIn(path: string, source: Source): Promise<string[]> {
  if (/\.ya?ml$/.test(path)) return [JSON.stringify(await source.load(path))];
  if (!/\.(?:txt|md|j2|jsonl?)$/.test(path)) throw new Unsupported(`it is a ${extname(path)} file`);
  const text = await source.text(path);
  if (!/\.(?:txt|jsonl)$/.test(path)) return [text];
  const parts = text.replaceAll("\r\n", "\n").split(path.endsWith(".txt") ? /^[ \t]*---[ \t]*$/m : "\n");
  return parts.map((part) => part.trim()).filter(Boolean);
}

/** A YAML file is one chat prompt if it lists messages, and otherwise a list of prompts. */
async function entriesOf(written: Json, source: Source): Promise<Json[]> {
  if (isRecord(written)) return Object.entries(written).map(([raw, label]) => ({ raw, label }));
  const entries: Json[] = [];
  for (const entry of [written].flat()) {
    const listed = isFileReference(entry) && /^[^*?[{]*\.ya?ml$/.test(entry) && (await source.load(entry));
    const isList = Array.isArray(listed) && !listed.some((one) => isRecord(one) && "role" in one);
    entries.push(...(isList ? listed : [entry]));
  }
  return entries;
}

export async function readPrompts(written: Json, source: Source): Promise<SourcePrompt[]> {
  const entries = await entriesOf(written, source);
  const prompts: SourcePrompt[] = [];
  for (const [index, entry] of entries.entries()) {
    const given = typeof entry === "string" ? { raw: entry } : entry;
    const { id = "", raw = id, label, ...unread } = source.parse(entrySchema, given, `prompt ${index + 1}`);
    const where = label ?? truncate(raw.replace(/\s+/g, " "), 40);
    source.noteKeys("prompt's", unread, where);
    const converted = await source.attempt("Left out a prompt", where, async () => {
      if (raw.startsWith("exec:")) throw new Unsupported("it is a command");
      const isPath =
        isFileReference(raw) ||
        /^[^\s{]+\.(?:txt|md|j2|jsonl?|ya?ml|[cm]?[jt]s|py)(?::\w+)?$|^\w+:\/\/\S+$/.test(raw);
      const found = isPath
        ? []
        : [{ name: label ?? `prompt-${index + 1}`, messages: messagesOf(raw, where) }];
      for (const path of isPath ? await source.expand(raw) : []) {
        const name = label ?? basename(path, extname(path));
        for (const text of await textsIn(path, source)) {
          found.push({ name, messages: messagesOf(text, path) });
        }
      }
      for (const { content } of found.flatMap(({ messages }) => messages)) toTemplate(content);
      return found;
    });
    prompts.push(...converted);
  }
  // Earlier messages go into each case's input, which all variants share.
  const kept = prompts.some(isSingleTurn) ? prompts.filter(isSingleTurn) : prompts.slice(0, 1);
  for (const { name } of prompts.filter((prompt) => !kept.includes(prompt))) {
    source.note("Left out a prompt (one with earlier messages needs an eval of its own)", name);
  }
  return kept;
}
