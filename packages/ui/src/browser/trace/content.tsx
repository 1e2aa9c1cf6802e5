import { splitImages } from "@evalfarm/protocol";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import { readable } from "../../trace-text.ts";
import { LongText } from "../parts/long-text.tsx";

export function Images({ urls }: { urls: readonly string[] }): JSX.Element | null {
  return urls.length > 0 ? (
    <span class="images">
      {urls.map((url) => (
        <img src={url} alt="An image in the trace" />
      ))}
    </span>
  ) : null;
}

/** A user's text or JSON, with its inline images shown as images. */
export function Content({ value }: { value: unknown }): JSX.Element {
  const { text, images } = useMemo(() => splitImages(readable(value)), [value]);
  return (
    <>
      <LongText text={text} />
      <Images urls={images} />
    </>
  );
}
