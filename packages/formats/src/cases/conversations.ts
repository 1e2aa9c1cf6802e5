import { hash } from "node:crypto";
import { type Columns, listIn } from "@evalfarm/protocol";
import { type Json, mapLazily } from "@evalfarm/util";
import { type CaseDraft, type RawCases, foldName } from "./rows.ts";

/** Gives a conversation with no input the first of its `turns`, or else its `goal`, by which it is known in reports. */
export function withOpenings({ columns, rows }: RawCases, named: Columns, isSimulated: boolean): RawCases {
  const [input = "input", turns = "", goal = ""] = (["input", "turns", "goal"] as const).map((field) =>
    columns.find((name) => foldName(name) === foldName(named[field] ?? field)),
  );
  if (turns + goal === "" || (named.input !== undefined && input === "input")) return { columns, rows };
  const opened = mapLazily(rows, (row) => {
    const { values, spelled } = row;
    if ((values[input] ?? "") !== "") return row;
    const [first, ...rest] = listIn({ fields: values as Record<string, Json> }, turns, /\n/);
    // Turns that are not text stay as they are, to be refused.
    if (first !== undefined && [values[turns]].flat().every((turn) => typeof turn === "string")) {
      values[turns] = rest;
    }
    spelled[input] = first ?? (isSimulated ? values[goal] : undefined) ?? spelled[input];
    return row;
  });
  return { columns: [...new Set([input, ...columns])], rows: opened };
}

export const CONVERSATION_FIELDS = ["turns", "persona", "goal"] as const;

export function withScript(draft: CaseDraft): CaseDraft {
  const parts = CONVERSATION_FIELDS.map((field) => draft.fields[field] || null);
  return parts.some(Boolean)
    ? { ...draft, script: hash("sha256", JSON.stringify(parts)).slice(0, 16) }
    : draft;
}
