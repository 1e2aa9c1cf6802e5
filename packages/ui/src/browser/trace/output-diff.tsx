import { replaceInlineFiles } from "@evalfarm/protocol";
import { pluralize } from "@evalfarm/util";
import type { ComponentChildren, JSX } from "preact";
import { useMemo } from "preact/hooks";
import { type DiffPart, textDiff } from "./text-diff.ts";

/** The outputs themselves are below, so a diff that is this long is only in the way. */
const MAX_SHOWN_CHARS = 100_000;

function marked({ kind, text }: DiffPart): ComponentChildren {
  if (kind === "skipped") {
    return <span class="hint">{` ⋯ ${pluralize(text.length, "unchanged character")} ⋯ `}</span>;
  }
  return kind === "added" ? <ins>{text}</ins> : kind === "removed" ? <del>{text}</del> : text;
}

interface OutputDiffProps {
  before: string;
  after: string;
  names: readonly string[];
}

export function OutputDiff({ before, after, names }: OutputDiffProps): JSX.Element | null {
  const parts = useMemo(
    () => textDiff(replaceInlineFiles(before), replaceInlineFiles(after)),
    [before, after],
  );
  if (before === after) return before === "" ? null : <p class="hint">The two outputs are the same.</p>;
  const chars = parts?.reduce((total, { kind, text }) => total + (kind === "skipped" ? 0 : text.length), 0);
  if (!parts || (chars ?? 0) > MAX_SHOWN_CHARS) {
    return <p class="hint">The two outputs differ too much for a diff.</p>;
  }
  return (
    <div class="output-diff">
      <h3>Output diff</h3>
      <p class="hint">
        From <span class="removed name">{names[0]}</span> to <span class="added name">{names[1]}</span>
      </p>
      <pre dir="auto" tabIndex={0}>
        {parts.map(marked)}
      </pre>
    </div>
  );
}
