import { type ServiceApp, appWords } from "@evalfarm/protocol";
import { type Json, UserError, asText, parseJson } from "@evalfarm/util";
import { type TemplateValues, fillJson, fillText, inTemplate, inputValues, namesIn } from "./template.ts";

/** The placeholders of a service's `path`, `headers` and `body`, besides `{input.field}` and the variants' keys. */
export const SERVICE_PLACEHOLDERS = ["input", "messages", "session"];

/** How a body starts that is JSON written out as text. */
const JSON_START = /^[\s[]*\{\s*"/;

export interface ServiceValues {
  input: Json;
  /** What `{input}` stands for, which after a conversation's first turn is the user's latest message. */
  message: Json;
  messages: Json;
  session: string;
  variant: Readonly<Record<string, string>>;
}

export interface ServiceRequest {
  method: string;
  path: string;
  headers: Record<string, string>;
  body: string | undefined;
}

export function servicePlaceholders(app: ServiceApp): string[] {
  return appWords(app).flatMap(namesIn);
}

/** A lone surrogate has no UTF-8, and becomes the replacement character. */
function percentEncoded(text: string): string {
  return encodeURIComponent(Buffer.from(text).toString());
}

/** Whether a header would carry the text unchanged. */
function fitsHeader(text: string): boolean {
  return /^[ -~]*$/.test(text) && text === text.trim();
}

/**
 * Fills a service's request, so that a case's text cannot change its path, add a header or break its JSON.
 * @throws UserError if the input does not fit.
 */
export function serviceRequest(app: ServiceApp, given: ServiceValues): ServiceRequest {
  const { input, message, messages, session, variant } = given;
  const ofInput = inputValues(input, message);
  const named = new Map<string, Json>([...Object.entries({ messages, session }), ...Object.entries(variant)]);
  const values: TemplateValues = (name) => (named.has(name) ? named.get(name) : ofInput(name));

  // A variant's value is the config's own text, and may have several segments.
  const inPath = (text: string, name: string): string =>
    Object.hasOwn(variant, name) ? text : percentEncoded(text);
  const filled = inTemplate("run.path", () => fillText(app.path, values, inPath));
  const path = filled.replace(/[^!-~]+|#/g, percentEncoded);
  if (/\/\.\.?(?:\/|$)/.test(path.replace(/\?.*/, ""))) {
    throw new UserError(
      `run.path would be ${path}, and no URL can carry "." or ".." as a segment. Send that text in the query or the body`,
    );
  }
  const inHeader = (text: string): string => (fitsHeader(text) ? text : percentEncoded(text));
  const headers = Object.entries(app.headers ?? {}).map(([name, template]): [string, string] => [
    name.toLowerCase(),
    inTemplate("run.headers", () => fillText(template, values, inHeader)),
  ]);
  const { body: template } = app;
  const method = app.method ?? (template === undefined ? "GET" : "POST");
  if (template === undefined) return { method, path, headers: Object.fromEntries(headers), body: undefined };

  const isText = typeof template === "string";
  const isJson = !isText || JSON_START.test(template);
  const own = { "content-type": isJson ? "application/json" : "text/plain; charset=utf-8" };
  const all = { ...own, ...Object.fromEntries(headers) };
  const body = inTemplate("run.body", () =>
    isText
      ? fillText(template, values, escapeFor(all["content-type"], template))
      : asText(fillJson(template, values)),
  );
  if (isText && JSON_START.test(template) && /[/+]json\b/i.test(all["content-type"]) && !parseJson(body)) {
    throw new UserError(
      'run.body would not be valid JSON. Write it as a table, such as { messages = "{messages}" }, where a lone placeholder keeps its type',
    );
  }
  return { method, path, headers: all, body };
}

/** How a value stays text in a body that the config writes out. */
function escapeFor(contentType: string, template: string): (text: string) => string {
  if (/^\{[\w.-]+\}$/.test(template)) return (text) => text;
  if (/urlencoded/i.test(contentType)) return percentEncoded;
  if (/json/i.test(contentType)) return (text) => JSON.stringify(text).slice(1, -1);
  if (/xml/i.test(contentType)) {
    return (text) => text.replace(/[<>&"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
  }
  return (text) => text;
}
