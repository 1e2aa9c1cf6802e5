import { type Case, SOURCES, listIn } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import { fold } from "../../fold.ts";

export type Source = (typeof SOURCES)[number];

/** In characters. A longer answer is no label. */
export const LONGEST_LABEL = 60;

const SOURCE_BY_SPELLING: ReadonlyMap<string, Source> = new Map(
  SOURCES.map((source) => [fold(source), source]),
);
const NO_ACTION = /^(?:false|f|no|n|0(?:\.0)?|none|no[ _-]action|\[\])$/i;

/** A field as text, whether it came as JSON or from a CSV. Empty where it is absent or blank. */
function textOf({ fields }: Case, name: string): string {
  return asText(fields[name] ?? "").trim();
}

/** Null also for a source that we do not know, such as the name of a data set. */
export function sourceOf(item: Case): Source | null {
  return SOURCE_BY_SPELLING.get(fold(textOf(item, "source"))) ?? null;
}

export function statesDifficulty(item: Case): boolean {
  return textOf(item, "difficulty") !== "";
}

/** Anything but a way to say no is a yes, so that the field may name the action. Null where it is blank. */
export function expectsAction(item: Case): boolean | null {
  const text = textOf(item, "expect_action");
  return text === "" ? null : !NO_ACTION.test(text);
}

export function labelsOf(item: Case): string[] {
  return listIn(item, "labels").map(fold).filter(Boolean);
}
