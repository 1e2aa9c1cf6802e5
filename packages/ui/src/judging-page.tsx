import { type Packet, type PacketItem, VERDICTS_SCHEMA_VERSION } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import type { JSX } from "preact";
import { STATIC_POLICY, STYLE, renderDocument } from "./html.tsx";

const PAGE_STYLE = `${STYLE}
fieldset { margin: 2rem 0; border: 1px solid #8886; border-radius: .4rem; min-width: 0 }
h2 { font-size: .9rem; margin: .8rem 0 .2rem }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font: inherit; margin: 0; padding: .5rem; background: #8881 }
pre:empty::before { content: "(empty)"; font-style: italic; opacity: .6 }
.sides { display: grid; gap: 0 1rem; grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)) }
label { margin-right: 1.2rem; white-space: nowrap }
input, button { font: inherit }
footer { position: sticky; bottom: 0; padding: .8rem 0; background: Canvas; border-top: 1px solid #8886 }`;

/** The same for every packet, so that the page's policy can allow it by its hash and forbid all other scripts. */
export const JUDGING_SCRIPT = `
const form = document.querySelector("form");
const items = [...form.querySelectorAll("fieldset")];
const packet = form.dataset.packet;
const entered = () => Object.fromEntries(new FormData(form));
function show() {
  const values = entered();
  form.querySelector("output").value = items.filter(({ name }) => values["verdict " + name]).length + " of " + items.length + " judged";
}
try {
  for (const [name, value] of Object.entries(JSON.parse(localStorage.getItem(packet) ?? "{}"))) form.elements[name].value = value;
} catch {}
show();
form.addEventListener("input", () => {
  show();
  localStorage.setItem(packet, JSON.stringify(entered()));
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const values = entered();
  const verdicts = Object.fromEntries(items.map(({ name }) => [name, { verdict: values["verdict " + name] ?? null, reason: values["reason " + name] }]));
  const saved = { schema_version: "${VERDICTS_SCHEMA_VERSION}", packet, judge: { name: values.judge, kind: "person" }, verdicts };
  const href = URL.createObjectURL(new Blob([JSON.stringify(saved, null, 2)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: "verdicts.json" }).click();
});
`;

function Passage({ title, text }: { title: string; text: string | undefined }): JSX.Element | null {
  // HTML drops a line break that opens a <pre>, so one is added to protect the text's own.
  return text === undefined ? null : (
    <div>
      <h2>{title}</h2>
      <pre>{`\n${text}`}</pre>
    </div>
  );
}

function Item({ item, verdicts }: { item: PacketItem; verdicts: readonly string[] }): JSX.Element {
  return (
    <fieldset name={item.id}>
      <legend>{item.id}</legend>
      <Passage title="Input" text={asText(item.input)} />
      {item.expected !== null && <Passage title="Expected" text={asText(item.expected)} />}
      <div class="sides">
        <Passage title="Output" text={item.output} />
        <Passage title="Output A" text={item.output_a} />
        <Passage title="Output B" text={item.output_b} />
      </div>
      <p>
        {verdicts.map((verdict) => (
          <label>
            <input type="radio" name={`verdict ${item.id}`} value={verdict} /> {verdict}
          </label>
        ))}
        <label>
          Why <input name={`reason ${item.id}`} size={30} />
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
  const policy = `${STATIC_POLICY}; script-src 'sha256-${scriptHash}'; form-action 'none'`;
  return renderDocument(
    { title: "Blind judging", policy, style: PAGE_STYLE, script: JUDGING_SCRIPT },
    <>
      <h1>Blind judging</h1>
      <p>{instructions}</p>
      <p>This browser keeps your answers as you go. Save them when you are done, and send back that file.</p>
      <form data-packet={id}>
        {/* A disabled first button keeps Enter from submitting the form. */}
        <button disabled hidden />
        {items.map((item) => (
          <Item item={item} verdicts={allowed_verdicts} />
        ))}
        <footer>
          <label>
            Your name <input name="judge" required />
          </label>
          <button>Save verdicts</button> <output />
        </footer>
      </form>
    </>,
  );
}
