import type { ComponentChildren, JSX } from "preact";
import type { Excerpt } from "../../pages/page.ts";
import { LongText } from "../parts/long-text.tsx";

const LINE_KINDS = [
  [/^(?:diff |index |@@ |--- (?:"?a\/|\/dev)|\+\+\+ (?:"?b\/|\/dev))/, "hint"],
  [/^\+/, "added"],
  [/^-/, "removed"],
] as const;

function asPatch(text: string): ComponentChildren {
  return text
    .split(/(?<=\n)/)
    .map((line) => <span class={LINE_KINDS.find(([start]) => start.test(line))?.[1]}>{line}</span>);
}

export function ExcerptView({ path, text, isCut }: Excerpt): JSX.Element {
  return (
    <>
      <LongText text={text} highlight={path.endsWith(".diff") ? asPatch : undefined} />
      {isCut && <p class="hint">This is the start of {path}. The run's folder has all of it.</p>}
    </>
  );
}
