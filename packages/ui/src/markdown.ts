import type { Report, Table } from "./report.ts";
import { printable } from "./terminal.ts";

/** `_` between letters is no emphasis, and is left readable for names like `rollback_overfit`. */
const MARKUP =
  /[\\`*[\]<>|&~#!$@]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])|:(?=\/\/)|(?<=www)\.|^[-+](?= )|(?<=^\d+)[.)](?= )/gu;
/** GitHub finds mentions, issue numbers and emoji after it has taken the backslashes away. */
const REFERENCE_START = /@(?=[\w\\])|#(?=\d)|:(?=[\w+\\-]+:)/g;
const ZERO_WIDTH_SPACE = "&#8203;";

export function escapeMarkdown(text: string): string {
  return printable(text.replace(/\s+/g, " ").trim())
    .replace(MARKUP, "\\$&")
    .replace(REFERENCE_START, `$&${ZERO_WIDTH_SPACE}`);
}

function table({ caption, header, rows, footer }: Table): string {
  const row = (cells: readonly string[]): string => `| ${cells.map(escapeMarkdown).join(" | ")} |`;
  const rule = `|${" --- |".repeat(header.length)}`;
  return [
    `## ${escapeMarkdown(caption)}\n`,
    row(header),
    rule,
    ...rows.map(row),
    ...(footer ? ["", escapeMarkdown(footer)] : []),
  ].join("\n");
}

export function toMarkdown({ title, headline, tables, notes }: Report): string {
  const list = notes.map((note) => `- ${escapeMarkdown(note)}`).join("\n");
  return `${[`# ${escapeMarkdown(title)}`, escapeMarkdown(headline), ...tables.map(table), list].join("\n\n").trimEnd()}\n`;
}
