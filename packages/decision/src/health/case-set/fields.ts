import { type Case, SOURCES, listIn } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import { fold } from "../../text/fold.ts";

export type CaseOrigin = (typeof SOURCES)[number];

/** An answer with more characters than this is not treated as a label. */
export const MAX_LABEL_LENGTH = 60;

const SOURCE_BY_SPELLING: ReadonlyMap<string, CaseOrigin> = new Map(
  SOURCES.map((source) => [fold(source), source]),
);
const NO_ACTION = /^(?:false|f|no|n|0(?:\.0)?|none|no[ _-]action|\[\])$/i;

/** A field as text, whether it came as JSON or from a CSV. Empty where it is absent or blank. */
function textOf({ fields }: Case, name: string): string {
  return asText(fields[name] ?? "").trim();
}

/** The case's declared `source`. Null if it is absent or not a known kind, such as a data set's name. */
export function sourceOf(item: Case): CaseOrigin | null {
  return SOURCE_BY_SPELLING.get(fold(textOf(item, "source"))) ?? null;
}

export function statesDifficulty(item: Case): boolean {
  return textOf(item, "difficulty") !== "";
}

/** Reads `expect_action`. Any value but a form of "no" is true, so the field may name the action. Null if blank. */
export function expectsAction(item: Case): boolean | null {
  const text = textOf(item, "expect_action");
  return text === "" ? null : !NO_ACTION.test(text);
}

export function labelsOf(item: Case): string[] {
  return listIn(item, "labels").map(fold).filter(Boolean);
}
