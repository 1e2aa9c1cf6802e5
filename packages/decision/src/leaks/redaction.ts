import type { Case } from "@evalfarm/protocol";
import type { Json } from "@evalfarm/util";
import { fold } from "../text/fold.ts";
import { LeakDetector, stringsIn } from "./leak-detector.ts";

/** A prefix or suffix counts as part of a template once this fraction of the texts share it. */
const TEMPLATE_SHARE = 0.1;

function commonPrefixLength(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/** For each text, the length of the prefix that it shares with many others. Sorting puts such texts side by side. */
function sharedPrefixLengths(texts: readonly string[]): Map<string, number> {
  const sorted = texts.toSorted();
  const reach = Math.min(
    Math.max(2, Math.ceil(sorted.length * TEMPLATE_SHARE)),
    Math.floor(sorted.length / 2),
  );
  const sharedWith = (text: string, index: number): number => commonPrefixLength(text, sorted[index] ?? "");
  return new Map(
    sorted.map((text, index) => [
      text,
      Math.max(sharedWith(text, index - reach), sharedWith(text, index + reach)),
    ]),
  );
}

function reversed(text: string): string {
  return text.split("").reverse().join("");
}

/**
 * Strips the shared prompt template from each unseen input. A suite records the full prompt, while its data file has
 * only the values that were filled in.
 */
export function withoutTemplates(cases: readonly Case[]): Case[] {
  const inputs = cases.map((item) => stringsIn(item.input).map(fold));
  const distinct = [...new Set(inputs.flat())];
  const starts = sharedPrefixLengths(distinct);
  const ends = sharedPrefixLengths(distinct.map(reversed));
  const ownPart = (text: string): string =>
    text.slice(starts.get(text), text.length - (ends.get(reversed(text)) ?? 0));
  // Tuning cases stay whole, so that their template text is known not to be a leak.
  return cases.map((item, index) =>
    item.split === "tuning" ? item : { ...item, input: inputs[index]?.map(ownPart) ?? [] },
  );
}

const REDACTED = "[redacted: text of a held-out or sealed case]";

/** Leak detectors for text that a suite's edited code wrote: one for the cases as recorded, one without their template. */
export function suiteLeakDetectors(cases: readonly Case[], minChars: number): [LeakDetector, LeakDetector] {
  return [new LeakDetector(cases, minChars), new LeakDetector(withoutTemplates(cases), minChars)];
}

/** Replaces every string or key that contains text of an unseen case. */
export function redact(value: Json, detectors: readonly LeakDetector[]): Json {
  const clean = (text: string): string =>
    detectors.some((detector) => detector.mentionsUnseen(text)) ? REDACTED : text;
  if (typeof value === "string") return clean(value);
  if (Array.isArray(value)) return value.map((child) => redact(child, detectors));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, child]) => [clean(key), redact(child, detectors)]),
  );
}
