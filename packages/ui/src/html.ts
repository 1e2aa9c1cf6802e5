import type { Report, Table } from "./report.ts";

export const PAGE_START = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">`;

export const STYLE = `:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; margin: 1.5rem 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: bold }
th, td { text-align: left; padding: .3rem 1.2rem .3rem 0; border-bottom: 1px solid #8886 }
td { vertical-align: top; white-space: pre-wrap; overflow-wrap: break-word; max-width: 40rem }`;

export function escaped(text: string): string {
  return text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);
}

export function element(tag: string, text: string): string {
  return `<${tag}>${escaped(text)}</${tag}>`;
}

function table(
  { caption, header, rows }: Table,
  start = "<table>",
  cell = (text: string): string => element("td", text),
): string {
  return [
    start,
    element("caption", caption),
    `<tr>${header.map((name) => element("th", name)).join("")}</tr>`,
    ...rows.map((cells) => `<tr>${cells.map(cell).join("")}</tr>`),
    "</table>",
  ].join("\n");
}

const SHORT_CHARS = 24;
const APPENDIX_STYLE = `.appendix { width: 100% }
.appendix th { position: sticky; top: 0; background: Canvas }
.appendix td { overflow-wrap: anywhere; min-width: 12ch }
.appendix .short { white-space: pre; min-width: 0 }`;

/** Short cells stay whole and long ones may break anywhere, so that one long word cannot squeeze the other columns. */
function appendixCell(text: string): string {
  return `<td${text.length <= SHORT_CHARS ? ' class="short"' : ""}>${escaped(text)}</td>`;
}

export function bodyOf({ title, headline, tables, notes, appendix }: Report): string {
  return `${element("h1", title)}
${element("p", headline)}
${tables.map((one) => table(one)).join("\n")}
<ul>${notes.map((note) => element("li", note)).join("\n")}</ul>
${appendix ? table(appendix, '<table class="appendix">', appendixCell) : ""}`;
}

export function toHtml(report: Report): string {
  return `${PAGE_START}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
${element("title", report.title)}
<style>${STYLE}${report.appendix ? `\n${APPENDIX_STYLE}` : ""}</style>
${bodyOf(report)}
</html>
`;
}
