import type { Case } from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import { CaseText } from "../case-text.ts";
import { withoutTemplates } from "../templates.ts";

const REDACTED = "[redacted: text of a held-out or sealed case]";

/** What to search for in anything that a suite's edited code has written: its cases, with and without their template. */
export function suiteTexts(cases: readonly Case[], minChars: number): [CaseText, CaseText] {
  return [new CaseText(cases, minChars), new CaseText(withoutTemplates(cases), minChars)];
}

/** Replaces each string, keys included, into which an unseen case has been copied. */
export function redact(value: Json, texts: readonly CaseText[]): Json {
  const clean = (text: string): string =>
    texts.some((caseText) => caseText.mentionsUnseen(text)) ? REDACTED : text;
  if (typeof value === "string") return clean(value);
  if (Array.isArray(value)) return value.map((child) => redact(child, texts));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, child]) => [clean(key), redact(child, texts)]));
}
