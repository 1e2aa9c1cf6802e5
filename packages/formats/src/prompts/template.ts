import { type Json, UserError, asText, isRecord, listSome, parseJson, truncate } from "@evalfarm/util";
import { valueAt } from "../value-at.ts";

/** What `{name}` stands for. Undefined if the braces are plain text. */
export type TemplateValues = (name: string) => Json | undefined;

const NAME = String.raw`[A-Za-z_][\w-]*(?:\.[^{}\n]{1,200})?`;
const PLACEHOLDER = new RegExp(String.raw`\{\{(${NAME})\}\}|\{(${NAME})\}`, "g");
const ONLY_PLACEHOLDER = new RegExp(String.raw`^\{(${NAME})\}$`);

/** A case's input lacks a field that a template names. */
class MissingField extends UserError {}

/**
 * The values of `{input}` and `{input.field}`.
 * @param text stands for `{input}` in place of the whole input.
 */
export function inputValues(input: Json, text: Json = input): TemplateValues {
  let fields: unknown;
  return (name) => {
    if (name === "input") return text;
    if (!name.startsWith("input.")) return undefined;
    // A table's cell can hold an object only as text.
    fields ??= typeof input === "string" ? parseJson(input) : input;
    const value = valueAt(fields, name.slice("input.".length));
    if (value !== undefined) return value as Json;
    const found = isRecord(fields)
      ? `Its fields are: ${listSome(Object.keys(fields), 20) || "none"}`
      : `It is ${JSON.stringify(truncate(asText(input), 60))}`;
    throw new MissingField(`{${name}}, which the case's input lacks. ${found}`);
  };
}

/** Runs `fill`, and names the template in the error for a missing field. */
export function inTemplate<Filled>(name: string, fill: () => Filled): Filled {
  try {
    return fill();
  } catch (error) {
    throw error instanceof MissingField ? new UserError(`${name} has ${error.message}`) : error;
  }
}

function isKnown(name: string, values: TemplateValues): boolean {
  return name.startsWith("input.") || values(name) !== undefined;
}

/** Substitutes in a single pass, so that braces inside a value stay text. */
export function fillText(
  template: string,
  values: TemplateValues,
  escape: (text: string, name: string) => string = (text) => text,
): string {
  return template.replace(PLACEHOLDER, (token, escaped: string | undefined, name: string) => {
    if (escaped !== undefined) return isKnown(escaped, values) ? `{${escaped}}` : token;
    const value = values(name);
    return value === undefined ? token : escape(asText(value), name);
  });
}

/** Fills the texts of a JSON value. One that is only a placeholder takes its value's type, such as a list. */
export function fillJson(template: Json, values: TemplateValues): Json {
  if (typeof template === "string") {
    const [, name] = ONLY_PLACEHOLDER.exec(template) ?? [];
    const value = name === undefined ? undefined : values(name);
    return value === undefined ? fillText(template, values) : value;
  }
  if (typeof template !== "object" || template === null) return template;
  if (Array.isArray(template)) return template.map((item) => fillJson(item, values));
  return Object.fromEntries(Object.entries(template).map(([key, item]) => [key, fillJson(item, values)]));
}

/** The names in braces, without those that are escaped. */
export function namesIn(template: string): string[] {
  return [...template.matchAll(PLACEHOLDER)].flatMap(([, , name]) => name ?? []);
}

/** What other template languages would fill in and this one does not, by the name in it. */
export function unfilledIn(template: string): Map<string, string> {
  const found = [...template.matchAll(/\{\{?([\p{L}\p{N}_ -]{1,100})\}\}?/gu)];
  return new Map(found.flatMap(([token, name = ""]) => (name === "input" ? [] : [[name.trim(), token]])));
}
