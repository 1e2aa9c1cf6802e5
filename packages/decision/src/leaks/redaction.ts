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
  return Buffer.from(text, "utf16le").reverse().swap16().toString("utf16le");
}

/**
 * Strips the shared prompt template from each unseen input. A suite records the full prompt, while its data file has
 * only the values that were filled in.
 */
export function withoutTemplates(cases: readonly Case[]): Case[] {
  const inputs = cases.map((item) => stringsIn(item.input).map(fold));
  const distinct = [...new Set(inputs.flat())];
  const starts = sharedPrefixLengths(distinct);
  const backwards = new Map(distinct.map((text) => [text, reversed(text)]));
  const ends = sharedPrefixLengths([...backwards.values()]);
  const ownPart = (text: string): string =>
    text.slice(starts.get(text), text.length - (ends.get(backwards.get(text) ?? "") ?? 0));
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
  // Keys and answers recur.
  const seen = new Map<string, boolean>();
  const clean = (text: string): string => {
    const leaks = seen.get(text) ?? detectors.some((detector) => detector.mentionsUnseen(text));
    seen.set(text, leaks);
    return leaks ? REDACTED : text;
  };
  const walk = (part: Json): Json => {
    if (typeof part === "string") return clean(part);
    if (Array.isArray(part)) return part.map(walk);
    if (typeof part !== "object" || part === null) return part;
    return Object.fromEntries(Object.entries(part).map(([key, child]) => [clean(key), walk(child)]));
  };
  return walk(value);
}
