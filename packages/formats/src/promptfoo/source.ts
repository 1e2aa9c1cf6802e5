import { statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { dirname, extname, join, relative, resolve } from "node:path";
import { type Json, LIMITS, UserError, isGlob, messageOf } from "@evalfarm/util";
import picomatch from "picomatch/posix.js";
import { parse } from "yaml";
import * as z from "zod";
import { jsonLinesRows } from "../cases/json-rows.ts";
import { describeIssue, parseOrThrow } from "../schema-problems.ts";
import { readTextFile } from "../text-file.ts";
import { valueAt } from "../value-at.ts";

export const FILE_PREFIX = "file://";
const FILE = { noun: "promptfoo file", maxBytes: LIMITS.caseFileBytes, ifTooLarge: "Split it." };
const CODE_OR_BINARY =
  /\.(?:[cm]?[jt]s|py|rb|sh|go)(?::[\w.]+)?$|\.(?:pdf|png|jpe?g|gif|webp|bmp|svg|mp[34]|wav|ogg|webm|xlsx?)(?:#.*)?$/i;

/** Any JSON object. Its values came from a parser. */
export const mappingSchema = z.record(z.string(), z.custom<Json>());
export type Mapping = z.infer<typeof mappingSchema>;

/** Something that evalfarm has no equivalent of. The message names it. */
export class Unsupported extends Error {}

export function isFileReference(value: unknown): value is `file://${string}` {
  return typeof value === "string" && value.startsWith(FILE_PREFIX);
}

export function parseYaml(text: string, where: string): Json {
  try {
    return parse(text, { merge: true, logLevel: "error", maxAliasCount: 10_000 }) as Json;
  } catch (cause) {
    throw new UserError(`${where} is not valid YAML: ${messageOf(cause).split(/:?\n/)[0]}.`, { cause });
  }
}

/** A promptfoo config's files, and the record of what its conversion leaves behind. */
export class Source {
  /** For each loss or difference, the prompts, providers or tests that it affects. */
  readonly notes = new Map<string, Set<string>>();
  readonly #path: string;
  #root: Json = null;

  constructor(path: string) {
    this.#path = path;
  }

  async readConfig(): Promise<Json> {
    if (CODE_OR_BINARY.test(this.#path)) {
      throw new UserError(
        `${this.#path} is code, which is not run. Write its config out as JSON, and convert that.`,
      );
    }
    return (this.#root = parseYaml(await readTextFile(this.#path, FILE), this.#path));
  }

  note(what: string, where?: string): void {
    const places = this.notes.get(what) ?? new Set();
    this.notes.set(what, where === undefined ? places : places.add(where));
  }

  /** Notes the keys that nothing has read. Their values may be secrets. */
  noteKeys(kind: string, unread: object, where?: string): void {
    for (const key of Object.keys(unread)) this.note(`Dropped the ${kind} \`${key}\``, where);
  }

  /** Returns nothing if `convert` meets something unsupported, and notes that. */
  async attempt<Value>(loss: string, where: string, convert: () => Promise<Value[]>): Promise<Value[]> {
    try {
      return await convert();
    } catch (error) {
      if (!(error instanceof Unsupported)) throw error;
      this.note(`${loss} (${error.message})`, where);
      return [];
    }
  }

  parse<Value>(schema: z.ZodType<Value>, value: unknown, where: string): Value {
    return parseOrThrow(schema, value, (issue) => `${this.#path}, ${where}: ${describeIssue(issue)}`);
  }

  pathOf(reference: string): string {
    const name = reference.replace(FILE_PREFIX, "");
    if (name.includes("://")) throw new Unsupported(`it comes from ${name.split("://")[0]}://`);
    if (CODE_OR_BINARY.test(name)) throw new Unsupported(`${name} is code, or is not text`);
    return resolve(dirname(this.#path), name);
  }

  /** The files that a reference names, which may be a glob or a folder. */
  async expand(reference: string): Promise<string[]> {
    const path = this.pathOf(reference);
    const name = reference.replace(FILE_PREFIX, "");
    const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
    if (!isFolder && !isGlob(name)) return [path];
    const { base, glob } = isFolder ? { base: name, glob: "**/*" } : picomatch.scan(name);
    const [folder, matches] = [this.pathOf(base), picomatch(glob)];
    const entries = await readdir(folder, { recursive: glob.includes("/"), withFileTypes: true }).catch(
      () => [],
    );
    const files = entries.flatMap((entry) => (entry.isDirectory() ? [] : join(entry.parentPath, entry.name)));
    const found = files.filter((file) => matches(relative(folder, file))).sort();
    if (found.length > 0) return found;
    throw new UserError(`${this.#path} names ${reference}, which matches no file. Correct it.`);
  }

  text(reference: string): Promise<string> {
    return readTextFile(this.pathOf(reference), FILE);
  }

  /** A data file's value, or any other file's text. */
  async load(reference: string): Promise<Json> {
    const [text, path] = [await this.text(reference), this.pathOf(reference)];
    if (extname(path) === ".jsonl") {
      return Array.from(jsonLinesRows([text], path).rows, ({ values }) => values as Json);
    }
    return /\.(?:json|ya?ml)$/.test(path) ? parseYaml(text, path) : text.trim();
  }

  /** What a `file://` or a `$ref` stands for. Any other value is returned as it is. */
  async follow(value: Json): Promise<Json> {
    if (isFileReference(value)) return this.load(value);
    const pointer = valueAt(value, "$ref");
    if (typeof pointer !== "string") return value;
    const [file, path = ""] = pointer.split("#/");
    const root = file ? await this.load(file) : this.#root;
    const target = path ? valueAt(root, path.replaceAll("/", ".")) : root;
    if (target === undefined) {
      throw new UserError(`${this.#path}: the $ref ${pointer} names nothing. Correct it.`);
    }
    return target as Json;
  }
}
