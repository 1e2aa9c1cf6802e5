import { pluralize } from "@evalfarm/util";
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";

const FIRST_CHARS = 4000;
const MORE_CHARS = 200_000;

interface LongTextProps {
  text: string;
  /** Marks up the part that is shown. */
  draw?(this: void, shown: string): ComponentChildren;
}

/** A user's text as it is. Of a long one, the start comes first. */
export function LongText({ text, draw = (shown) => shown }: LongTextProps): JSX.Element {
  const [most, setMost] = useState(FIRST_CHARS);
  if (text === "") return <p class="hint">Empty.</p>;
  return (
    <>
      <pre>{draw(text.slice(0, most))}</pre>
      {text.length > most && (
        <button type="button" onClick={() => setMost(most + MORE_CHARS)}>
          Show more ({pluralize(text.length - most, "character")} left)
        </button>
      )}
    </>
  );
}
