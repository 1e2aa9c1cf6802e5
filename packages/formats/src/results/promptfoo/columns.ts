import { groupBy } from "@evalfarm/util";
import { distinctNames } from "../distinct-names.ts";
import type { PromptfooOutput, Prompt, ResultRow } from "./output.ts";

/** Enough of a prompt's text to find it in its label. */
const OPENING_CHARS = 20;

/** One provider with one prompt. */
export interface PromptColumn {
  position: number;
  /** The suffix of its cases' ids. Empty if it is the only column. */
  suffix: string;
}

export function columnFinder({
  results: { results: rows, prompts, table },
}: PromptfooOutput): (row: ResultRow) => PromptColumn {
  const declared = prompts ?? table?.head.prompts ?? [];
  const positions = new Map(declared.map((prompt, position) => [keyOf(prompt), position]));
  // Version 2 numbers no row, so its columns are found by name.
  const positionOf = (row: ResultRow): number => {
    if (row.promptIdx !== undefined) return row.promptIdx;
    const key = keyOf(promptOf(row));
    const position = positions.get(key) ?? declared.length + positions.size;
    positions.set(key, position);
    return position;
  };

  const used = [...groupBy(rows, positionOf)]
    .toSorted(([a], [b]) => a - b)
    .map(([position, [row]]) => ({ position, prompt: { ...promptOf(row), ...declared[position] } }));
  const byProvider = groupBy(used, ({ prompt }) => prompt.provider);
  const suffixes = new Map<number, string>();
  for (const [provider, columns] of byProvider) {
    const distinct = distinctNames();
    for (const [index, { position, prompt }] of columns.entries()) {
      const providerPart = byProvider.size > 1 ? ` @ ${provider}` : "";
      const promptPart =
        columns.length > 1 ? ` / ${distinct(stableLabel(prompt) || `prompt ${index + 1}`)}` : "";
      suffixes.set(position, providerPart + promptPart);
    }
  }
  return (row) => {
    const position = positionOf(row);
    return { position, suffix: suffixes.get(position) ?? "" };
  };
}

/** A row has only the rendered text, so its label is taken for the template, and is never used as a name. */
function promptOf({ prompt, provider }: ResultRow): Prompt {
  const label = prompt?.label ?? prompt?.display;
  return { label, raw: label, provider: provider?.label || provider?.id };
}

function keyOf({ provider, label, display }: Prompt): string {
  return JSON.stringify([provider, label ?? display]);
}

/** Unless a prompt is given a label, promptfoo uses its text or `FILE: text`. Only the file name survives an edit. */
function stableLabel({ label = "", raw = "" }: Prompt): string {
  const opening = raw.slice(0, OPENING_CHARS);
  const afterFile = label.indexOf(`: ${opening}`);
  if (afterFile >= 0 && label !== raw) return label.slice(0, afterFile);
  return label.includes(opening) ? "" : label;
}
