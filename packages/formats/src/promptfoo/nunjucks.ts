// The part of Nunjucks that has no logic: variables, comments and raw blocks.
import { type Json, asText, truncate } from "@evalfarm/util";
import { valueAt } from "../value-at.ts";
import { type Mapping, Unsupported } from "./source.ts";

const TAG = /\{%\s*raw\s*%\}(.*?)\{%\s*endraw\s*%\}|\{#.*?#\}|\{\{(.*?)\}\}|\{%.*?%\}/gs;
const VARIABLE = /^(?!env\.|_conversation)[A-Za-z_]\w*(?:\.\w+)*$/;

function translate(
  template: string,
  variable: (name: string) => string,
  literal: (text: string) => string,
): string {
  let [result, text, end] = ["", "", 0];
  for (const { 0: tag, 1: raw = "", 2: expression, index } of template.matchAll(TAG)) {
    text += template.slice(end, index) + raw;
    end = index + tag.length;
    if (tag.startsWith("{#") || /^\{%\s*raw\b.*endraw/s.test(tag)) continue;
    const name =
      expression
        ?.replace(/\|\s*safe\s*$/, "")
        .trim()
        .replace(/\[(\d+)\]/g, ".$1") ?? "";
    if (!VARIABLE.test(name)) {
      throw new Unsupported(`it has the Nunjucks ${truncate(tag.replace(/\s+/g, " "), 60)}`);
    }
    result += literal(text) + variable(name);
    text = "";
  }
  return result + literal(text + template.slice(end));
}

/** Rewrites `{{name}}` as `{input.name}`, and escapes any text that would be read as that. */
export function toTemplate(template: string): string {
  return translate(
    template,
    (name) => `{input.${name}}`,
    (text) => text.replace(/\{input(?:\.[^{}\n]{1,200})?\}/g, "{$&}"),
  );
}

/** Fills in a test's variables. One that it lacks is empty. */
export function render(template: string, vars: Mapping): string {
  return translate(template, (name) => asText((valueAt(vars, name) ?? "") as Json), String);
}

/** Fills in the variables that a variable's own text names. Braces that name none are text. */
export function withVariables(value: Json, vars: Mapping): Json {
  if (typeof value !== "string") return value;
  return value.replace(/\{\{\s*(\w+)[^{}]*\}\}/g, (tag, name: string) =>
    Object.hasOwn(vars, name) ? render(tag, vars) : tag,
  );
}
