import {
  type Packet,
  type PacketItem,
  type TranscriptMessage,
  VERDICTS_SCHEMA_VERSION,
  splitImages,
} from "@evalfarm/protocol";
import { isRecord, parseJson } from "@evalfarm/util";
import type { JSX } from "preact";
import { STATIC_POLICY, STYLE, renderDocument } from "./html.tsx";
import { readable } from "./trace-text.ts";

const PAGE_STYLE = `${STYLE}
fieldset { margin: 2rem 0; border: 1px solid #8886; border-radius: .4rem; min-width: 0 }
h2 { font-size: .9rem; margin: .8rem 0 .2rem }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font: inherit; margin: 0; padding: .5rem; background: #8881 }
pre:empty::before { content: "(empty)"; font-style: italic; opacity: .6 }
.sides { display: grid; gap: 0 1rem; grid-template-columns: repeat(auto-fit, minmax(min(18rem, 100%), 1fr)) }
html { scroll-padding-bottom: 9rem }
body { overflow-wrap: anywhere }
ul { margin: 0; padding: 0 1.2rem }
img { max-width: 100%; max-height: 24rem; margin-top: .5rem }
label { display: inline-block; margin: .2rem 1.2rem .2rem 0 }
input, button { font: inherit; max-width: min(100%, 60vw) }
footer { position: sticky; bottom: 0; padding: .8rem 0; background: Canvas; border-top: 1px solid #8886 }`;

/** The same for every packet, so that the page's policy can allow it by its hash and forbid all other scripts. */
export const JUDGING_SCRIPT = `
const form = document.querySelector("form");
const items = [...form.querySelectorAll("fieldset")];
const packet = form.dataset.packet;
const entered = () => Object.fromEntries(new FormData(form));
const fields = [...form.querySelectorAll("input")];
let warning = "";
function show() {
  const values = entered();
  form.querySelector("output").value = items.filter(({ name }) => values["verdict " + name]).length + " of " + items.length + " judged" + warning;
}
function withStorage(use) {
  try {
    use();
  } catch {
    warning = ". This browser cannot keep your answers: save them before you leave.";
  }
  show();
}
// Each answer has a key of its own, so that one tab cannot overwrite another's.
const keyOf = ({ name }) => packet + " " + name;
const load = () => withStorage(() => {
  for (const field of fields) {
    const kept = localStorage.getItem(keyOf(field));
    if (field.type === "radio") field.checked = kept === null ? field.checked : kept === field.value;
    else if (kept !== null && kept !== field.value) field.value = kept;
  }
});
load();
addEventListener("storage", load);
addEventListener("pageshow", load);
form.addEventListener("input", ({ target }) => withStorage(() => localStorage.setItem(keyOf(target), target.value)));
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const values = entered();
  const verdicts = Object.fromEntries(items.map(({ name }) => [name, { verdict: values["verdict " + name] ?? null, reason: values["reason " + name] }]));
  const saved = { schema_version: "${VERDICTS_SCHEMA_VERSION}", packet, judge: { name: values.judge, kind: "person" }, verdicts };
  const href = URL.createObjectURL(new Blob([JSON.stringify(saved, null, 2)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "verdicts.json" }).click();
});
`;

function isMessage(value: unknown): value is TranscriptMessage {
  if (!isRecord(value)) return false;
  const { role, content, tool_calls: _, ...others } = value;
  return typeof role === "string" && typeof content === "string" && Object.keys(others).length === 0;
}

/** A conversation is in a packet as JSON, which is how a judge model reads it. */
function asTurns(text: string): string {
  const messages = parseJson(text);
  if (!Array.isArray(messages) || messages.length === 0 || !messages.every(isMessage)) return text;
  const turns = messages.map(({ role, content, tool_calls }) =>
    [`${role}:`, content, tool_calls && readable(tool_calls)].filter(Boolean).join("\n"),
  );
  return turns.join("\n\n");
}

function Passage({ title, value }: { title: string; value: unknown }): JSX.Element | null {
  if (value === undefined) return null;
  const { text, images } = splitImages(asTurns(readable(value)));
  // HTML drops a line break that opens a <pre>, so one is added to protect the text's own.
  return (
    <div>
      <h2>{title}</h2>
      <pre dir="auto">{`\n${text}`}</pre>
      {images.map((url) => (
        <img src={url} alt={`An image in: ${title}`} />
      ))}
    </div>
  );
}

function Item({ item, verdicts }: { item: PacketItem; verdicts: readonly string[] }): JSX.Element {
  return (
    <fieldset name={item.id}>
      <legend>{item.id}</legend>
      <Passage title="Input" value={item.input} />
      {item.expected !== null && <Passage title="Expected" value={item.expected} />}
      {item.rubric && (
        <>
          <h2>Rubric</h2>
          <ul>
            {item.rubric.map((statement) => (
              <li dir="auto">{statement}</li>
            ))}
          </ul>
        </>
      )}
      <div class="sides">
        <Passage title="Output" value={item.output} />
        <Passage title="Output A" value={item.output_a} />
        <Passage title="Output B" value={item.output_b} />
      </div>
      <p>
        {verdicts.map((verdict) => (
          <label>
            <input type="radio" name={`verdict ${item.id}`} value={verdict} /> {verdict}
          </label>
        ))}
        <label>
          Why <input name={`reason ${item.id}`} dir="auto" size={30} />
        </label>
      </p>
    </fieldset>
  );
}

/** The page on which a person judges a packet offline. `scriptHash` is the base64 SHA-256 of `JUDGING_SCRIPT`. */
export function judgingPage(
  { id, instructions, allowed_verdicts, items }: Packet,
  scriptHash: string,
): string {
  const policy = `${STATIC_POLICY}; img-src data:; script-src 'sha256-${scriptHash}'; form-action 'none'`;
  return renderDocument(
    { title: "Blind judging", policy, style: PAGE_STYLE, script: JUDGING_SCRIPT },
    <>
      <h1>Blind judging</h1>
      <p dir="auto">{instructions}</p>
      <p>This browser keeps your answers as you go. Save them when you are done, and send back that file.</p>
      <form data-packet={id} autocomplete="off">
        {/* A disabled first button keeps Enter from submitting the form. */}
        <button disabled hidden />
        {items.map((item) => (
          <Item item={item} verdicts={allowed_verdicts} />
        ))}
        <footer>
          <label>
            Your name <input name="judge" dir="auto" required />
          </label>
          <button>Save verdicts</button> <output />
        </footer>
      </form>
    </>,
  );
}
