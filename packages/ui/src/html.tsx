import type { ComponentChildren, JSX } from "preact";
import { renderToString } from "preact-render-to-string";
import type { Report, Table } from "./report.ts";

export const STATIC_POLICY = "default-src 'none'; style-src 'unsafe-inline'";

export const STYLE = `:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 70rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
@media (max-width: 50rem) { .table { overflow-x: auto } }
table { border-collapse: collapse; margin: 1.5rem 0; font-variant-numeric: tabular-nums }
caption { text-align: left; font-weight: bold }
th, td { text-align: left; padding: .3rem 1.2rem .3rem 0; border-bottom: 1px solid #8886 }
td { vertical-align: top; white-space: pre-wrap; overflow-wrap: break-word; max-width: 40rem }
td { unicode-bidi: plaintext; text-align: start }`;

const ROWS_PER_BATCH = 1000;
const SHORT_CHARS = 24;
const APPENDIX_STYLE = `.appendix { width: 100% }
.appendix th { position: sticky; top: 0; background: Canvas }
.appendix td { overflow-wrap: anywhere; min-width: 12ch }
.appendix .short { white-space: pre; min-width: 0 }`;

interface DocumentParts {
  title: string;
  /** The Content Security Policy, unless a header carries it. */
  policy?: string;
  head?: ComponentChildren;
  /** The style and the script are not escaped, so they must contain no text of a user's. */
  style: string;
  script?: string;
}

export function renderDocument(
  { title, policy, head, style, script }: DocumentParts,
  body: JSX.Element,
): string {
  const html = (
    <html lang="en">
      <meta charset="utf-8" />
      <meta name="viewport" content="width=device-width, initial-scale=1" />
      {policy && <meta http-equiv="Content-Security-Policy" content={policy} />}
      {head}
      <title>{title}</title>
      <style dangerouslySetInnerHTML={{ __html: style }} />
      {body}
      {script && <script dangerouslySetInnerHTML={{ __html: script }} />}
    </html>
  );
  return `<!doctype html>\n${renderToString(html)}\n`;
}

/** In an appendix only long cells may break, so that one long word cannot squeeze the other columns. */
function StaticRow({ cells, isAppendix }: { cells: string[]; isAppendix: boolean }): JSX.Element {
  const classOf = (text: string): string | undefined =>
    isAppendix && text.length <= SHORT_CHARS ? "short" : undefined;
  return (
    <tr>
      {cells.map((text) => (
        <td class={classOf(text)}>{text}</td>
      ))}
    </tr>
  );
}

function StaticTable(table: Table & { isAppendix?: boolean }): JSX.Element {
  const { caption, header, rows, isAppendix = false } = table;
  const render = (cells: string[]): string =>
    renderToString(<StaticRow cells={cells} isAppendix={isAppendix} />);
  // One render keeps every fragment of its output until it ends, which for a large case set exhausts the heap.
  let rowsHtml = "";
  for (let at = 0; at < rows.length; at += ROWS_PER_BATCH) {
    rowsHtml += rows
      .slice(at, at + ROWS_PER_BATCH)
      .map(render)
      .join("\n");
  }
  return (
    <div class="table" role="group" aria-label={caption} tabIndex={0}>
      <table class={isAppendix ? "appendix" : undefined}>
        <caption>{caption}</caption>
        <tr>
          {header.map((name) => (
            <th>{name}</th>
          ))}
        </tr>
        <tbody dangerouslySetInnerHTML={{ __html: rowsHtml }} />
        {table.footer && (
          <tfoot>
            <tr>
              <td colSpan={header.length}>{table.footer}</td>
            </tr>
          </tfoot>
        )}
      </table>
    </div>
  );
}

/** A report that needs no JavaScript. */
export function StaticReport({ title, headline, tables, notes, appendix }: Report): JSX.Element {
  return (
    <>
      <h1>{title}</h1>
      <p>{headline}</p>
      {tables.map((table) => (
        <StaticTable {...table} />
      ))}
      <ul>
        {notes.map((note) => (
          <li>{note}</li>
        ))}
      </ul>
      {appendix && <StaticTable {...appendix} isAppendix />}
    </>
  );
}

export function toHtml(report: Report): string {
  const style = report.appendix ? `${STYLE}\n${APPENDIX_STYLE}` : STYLE;
  return renderDocument({ title: report.title, policy: STATIC_POLICY, style }, <StaticReport {...report} />);
}
