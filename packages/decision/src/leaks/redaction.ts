import type { Case } from "@evalfarm/protocol";
import { type Json, compareText, groupBy } from "@evalfarm/util";
import { fold } from "../text/fold.ts";
import { LeakDetector, stringsIn } from "./leak-detector.ts";

/** A prefix or suffix counts as part of a template once this fraction of the texts share it. */
const TEMPLATE_SHARE = 0.1;

function commonPrefixLength(a: string, b: string): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

function reversed(text: string): string {
  return Buffer.from(text, "utf16le").reverse().swap16().toString("utf16le");
}

/**
 * For each distinct text, the length of the start or end that it shares with a text `reach` places away in sorted order.
 * They are split a character at a time, since a group of twice that size, or of that size at most, needs no sorting.
 */
function sharedLengths(texts: readonly string[], side: "start" | "end"): Int32Array {
  const lengths = new Int32Array(texts.length);
  const reach = Math.min(Math.max(2, Math.ceil(texts.length * TEMPLATE_SHARE)), Math.floor(texts.length / 2));
  const pending = [{ members: texts.map((_, at) => at), depth: 0 }];
  for (let next; (next = pending.pop());) {
    const { members, depth } = next;
    if (reach > 0 && members.length >= 2 * reach) {
      const parts = groupBy(members, (at) => {
        const text = texts[at] ?? "";
        lengths[at] = depth;
        return depth < text.length
          ? text.charCodeAt(side === "start" ? depth : text.length - 1 - depth)
          : null;
      });
      for (const part of parts.values()) pending.push({ members: part, depth: depth + 1 });
    } else if (members.length > reach) {
      const sorted = members
        .map((at) => ({ at, text: side === "start" ? (texts[at] ?? "") : reversed(texts[at] ?? "") }))
        .sort((a, b) => compareText(a.text, b.text));
      for (const [index, { at, text }] of sorted.entries()) {
        const sharedWith = (offset: number): number =>
          commonPrefixLength(text, sorted[index + offset]?.text ?? "");
        lengths[at] = Math.max(lengths[at] ?? 0, sharedWith(-reach), sharedWith(reach));
      }
    }
  }
  return lengths;
}

/**
 * Strips the shared prompt template from each unseen input. A suite records the full prompt, while its data file has
 * only the values that were filled in.
 */
export function withoutTemplates(cases: readonly Case[]): Case[] {
  const positions = new Map<string, number>();
  const positionOf = (text: string): number =>
    positions.get(text) ?? positions.set(text, positions.size).size - 1;
  const inputs = cases.map((item) => stringsIn(item.input).map((text) => positionOf(fold(text))));
  const distinct = [...positions.keys()];
  const [starts, ends] = [sharedLengths(distinct, "start"), sharedLengths(distinct, "end")];
  const ownPart = (at: number): string => {
    const text = distinct[at] ?? "";
    return text.slice(starts[at], text.length - (ends[at] ?? 0));
  };
  // Tuning cases stay whole, so that their template text is known not to be a leak.
  return cases.map((item, index) =>
    item.split === "tuning" ? item : Object.assign({}, item, { input: inputs[index]?.map(ownPart) ?? [] }),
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
    let leaks = seen.get(text);
    if (leaks === undefined) {
      const folded = fold(text);
      seen.set(text, (leaks = detectors.some((detector) => detector.mentionsUnseen(text, folded))));
    }
    return leaks ? REDACTED : text;
  };
  const mentions = (part: Json): boolean => {
    if (typeof part !== "object" || part === null) return typeof part === "string" && clean(part) !== part;
    if (Array.isArray(part)) return part.some(mentions);
    for (const key in part) if (clean(key) !== key || mentions(part[key] ?? null)) return true;
    return false;
  };
  const walk = (part: Json): Json => {
    if (typeof part === "string") return clean(part);
    if (typeof part !== "object" || part === null) return part;
    if (Array.isArray(part)) return part.map(walk);
    if (!mentions(part)) return part;
    return Object.fromEntries(Object.entries(part).map(([key, child]) => [clean(key), walk(child)]));
  };
  return walk(value);
}
