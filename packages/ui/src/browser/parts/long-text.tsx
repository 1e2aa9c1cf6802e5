import { pluralize } from "@evalfarm/util";
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";

const FIRST_CHARS = 4000;
const MORE_CHARS = 200_000;
/** A longer text may scroll, so the keyboard must reach it. */
const SHORT_CHARS = 150;
const SHORT_LINES = 6;

interface LongTextProps {
  text: string;
  /** Marks up the part that is shown. */
  highlight?(this: void, shown: string): ComponentChildren;
}

/** A user's text, verbatim. A long one is truncated, with a button to show more. */
export function LongText({ text, highlight = (shown) => shown }: LongTextProps): JSX.Element {
  const [limit, setLimit] = useState(FIRST_CHARS);
  if (text === "") return <p class="hint">Empty.</p>;
  return (
    <>
      <pre
        dir="auto"
        tabIndex={text.length > SHORT_CHARS || text.split("\n").length > SHORT_LINES ? 0 : undefined}
      >
        {highlight(text.slice(0, limit))}
      </pre>
      {text.length > limit && (
        <button type="button" onClick={() => setLimit(limit + MORE_CHARS)}>
          Show more ({pluralize(text.length - limit, "character")} left)
        </button>
      )}
    </>
  );
}
