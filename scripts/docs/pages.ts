// Reads the manual for its tests. The words after a code fence's opening say what is done with the block:
//   sh           runs, in page order, beside a copy of examples/. A line that ends in `# exits with N` must do so.
//   sh not-run   needs a cluster, a download or minutes. Its evalfarm commands are only parsed.
//   text output  must be part of what the block before it printed.
//   file=PATH    is written there before the next block runs. TOML replaces only the top-level keys that it has.
//   toml, json, jsonl   must pass the product's own validation. `json docker` is another program's file.
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";

export const ROOT = join(import.meta.dirname, "../..");

export interface Block {
  language: string;
  flags: string[];
  text: string;
}

export interface Page {
  blocks: Block[];
  /** The text outside the code blocks. */
  prose: string;
}

const FENCE = /^```(.*)\n([^]*?)^```$/gm;

export function readPage(path: string): Page {
  const markdown = readFileSync(join(ROOT, path), "utf8");
  const blocks = [...markdown.matchAll(FENCE)].map(([, info = "", text = ""]) => {
    const [language = "", ...flags] = info.split(" ");
    return { language, flags, text };
  });
  return { blocks, prose: markdown.replaceAll(FENCE, "") };
}

export const isRun = (block: Block): boolean => block.language === "sh" && !block.flags.includes("not-run");

export const markdownIn = (folder: string): string[] =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" })
    .filter((name) => name.endsWith(".md"))
    .map((name) => join(folder, name))
    .toSorted();

/** The pages that are written by hand. */
export const MANUAL = [
  "README.md",
  ...markdownIn("docs").filter((path) => !path.startsWith("docs/reference/")),
];
