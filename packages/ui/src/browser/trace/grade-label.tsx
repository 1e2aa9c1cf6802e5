import {
  type GradeLabel,
  type LabelDraft,
  type LabelFile,
  attemptKey,
  standingLabels,
} from "@evalfarm/protocol";
import { LIMITS, asJsonFile, messageOf, pluralize } from "@evalfarm/util";
import type { JSX } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Trace } from "../../pages/page.ts";
import { Badge, ErrorNotice } from "../parts/basics.tsx";
import type { LabelStore, RunLabels } from "../source.ts";

/** A note is saved after this pause in typing, and on leaving its field or the page. */
const SAVE_AFTER_MS = 700;
const CHANGED = "evalfarm-label";
/** Another tab, another person, or the attempt beside this one may have added a label. */
const REFRESH_EVENTS = ["storage", "focus", CHANGED];

/** Reads and writes wait their turn, so that a note that is saved on leaving its field cannot overtake an undo. */
let queue: Promise<void> = Promise.resolve();

interface GradeLabelProps {
  store: LabelStore;
  address: string;
  trace: Trace;
}

interface Labelling {
  labels?: RunLabels;
  error?: string;
  save(this: void, draft: LabelDraft): void;
}

function useLabels({ store, address, trace }: GradeLabelProps): Labelling {
  const [labels, setLabels] = useState<RunLabels>();
  const [readError, setReadError] = useState<string>();
  const [writeError, setWriteError] = useState<string>();
  const refresh = async (): Promise<void> => {
    try {
      setLabels(await store.read(address));
      setReadError(undefined);
    } catch (error) {
      setReadError(`The labels cannot be read: ${messageOf(error)}`);
    }
  };
  const write = async (draft: LabelDraft): Promise<void> => {
    try {
      await store.write(address, trace, draft);
      setWriteError(undefined);
      dispatchEvent(new Event(CHANGED));
    } catch (error) {
      setWriteError(`The label was not saved: ${messageOf(error)}`);
    }
  };
  useEffect(() => {
    const enqueue = (): void => void (queue = queue.then(refresh));
    const stop = new AbortController();
    for (const name of REFRESH_EVENTS) addEventListener(name, enqueue, { signal: stop.signal });
    enqueue();
    return () => stop.abort();
  }, [address]);
  return {
    labels,
    error: writeError ?? readError,
    save: (draft) => void (queue = queue.then(() => write(draft))),
  };
}

function download(file: LabelFile): void {
  const href = URL.createObjectURL(new Blob([asJsonFile(file)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "labels.json" }).click();
}

function Said({ label, who, grade }: { label: GradeLabel; who: string; grade: string }): JSX.Element {
  const agrees = label.verdict === grade;
  return (
    <span>
      <Badge tone={agrees ? "plain" : "warning"}>{agrees ? "agreed" : "disputed"}</Badge> <bdi>{who}</bdi>:
      this should {label.verdict}.
    </span>
  );
}

function Note({
  label: { verdict, note },
  save,
}: { label: GradeLabel } & Pick<Labelling, "save">): JSX.Element {
  const [typed, setTyped] = useState<string>();
  const isUnsaved = typed !== undefined && typed !== note;
  useEffect(() => setTyped((text) => (text === note ? undefined : text)), [note, typed]);
  const pending = useRef<{ text: string; timer: ReturnType<typeof setTimeout> } | undefined>(undefined);
  const flush = (): void => {
    if (!pending.current) return;
    clearTimeout(pending.current.timer);
    save({ verdict, note: pending.current.text });
    pending.current = undefined;
  };
  const type = (text: string): void => {
    setTyped(text);
    clearTimeout(pending.current?.timer);
    pending.current = { text, timer: setTimeout(flush, SAVE_AFTER_MS) };
  };
  useLayoutEffect(() => {
    addEventListener("beforeunload", flush);
    return () => removeEventListener("beforeunload", flush);
  }, [verdict]);
  return (
    <label class="field">
      <span>Note (optional){note !== "" && !isUnsaved && <span role="status">, saved</span>}</span>
      <input
        dir="auto"
        maxLength={LIMITS.labelNoteChars}
        value={typed ?? note}
        onInput={(event) => type(event.currentTarget.value)}
        onChange={flush}
      />
    </label>
  );
}

/** Records what the reader thinks of an attempt's grade, and shows what others think. */
export function GradeLabelView(props: GradeLabelProps): JSX.Element {
  const { labels, error, save } = useLabels(props);
  const [grade, opposite] =
    props.trace.status === "passed" ? (["pass", "fail"] as const) : (["fail", "pass"] as const);
  const all = standingLabels(labels?.labels ?? []);
  const file = labels?.file;
  const here = all.filter((label) => attemptKey(label) === attemptKey(props.trace));
  const mine = here.find(({ by }) => by === labels?.me);
  const group = useRef<HTMLDivElement>(null);
  const wasPressed = useRef(false);
  // The pressed button is gone, so the focus goes to what took its place.
  useLayoutEffect(() => {
    if (wasPressed.current) group.current?.querySelector<HTMLElement>(mine ? "input" : "button")?.focus();
    wasPressed.current = false;
  }, [mine === undefined]);
  const button = (text: string, verdict: LabelDraft["verdict"]): JSX.Element => {
    const press = (): void => {
      wasPressed.current = true;
      save({ verdict, note: "" });
    };
    return (
      <button key={text} type="button" onClick={press}>
        {text}
      </button>
    );
  };
  return (
    <div ref={group} class="grade-label" role="group" aria-label="Labels of this grade">
      {labels && (
        <div class="buttons">
          {mine
            ? [
                <Said label={mine} who="You" grade={grade} />,
                <Note label={mine} save={save} />,
                button("Undo", null),
              ]
            : [button("I disagree with this grade", opposite), button("I agree", grade)]}
        </div>
      )}
      <ErrorNotice message={error} />
      {here
        .filter((label) => label !== mine)
        .map((label) => (
          <p>
            <Said label={label} who={label.by ?? "Somebody"} grade={grade} /> <bdi>{label.note}</bdi>
          </p>
        ))}
      {labels && all.length > 0 && (
        <p class="hint">
          {pluralize(all.length, "label")} so far{file && ", kept in this browser"}.{" "}
          {file && (
            <button type="button" onClick={() => download(file)}>
              Download labels
            </button>
          )}{" "}
          For the agreement, run <code>{labels.command}</code>
        </p>
      )}
    </div>
  );
}
