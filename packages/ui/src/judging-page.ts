import { type Packet, type PacketItem, VERDICTS_SCHEMA_VERSION } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import { PAGE_START, STYLE, element, escaped } from "./html.ts";

const PAGE_STYLE = `${STYLE}
fieldset { margin: 2rem 0; border: 1px solid #8886; border-radius: .4rem; min-width: 0 }
h2 { font-size: .9rem; margin: .8rem 0 .2rem }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font: inherit; margin: 0; padding: .5rem; background: #8881 }
pre:empty::before { content: "(empty)"; font-style: italic; opacity: .6 }
.sides { display: grid; gap: 0 1rem; grid-template-columns: repeat(auto-fit, minmax(18rem, 1fr)) }
label { margin-right: 1.2rem; white-space: nowrap }
input, button { font: inherit }
footer { position: sticky; bottom: 0; padding: .8rem 0; background: Canvas; border-top: 1px solid #8886 }`;

/** It holds nothing of a packet's, so that one hash in the page's policy allows it and nothing else. */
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

function shown(title: string, text: string | undefined): string {
  return text === undefined ? "" : `<div>${element("h2", title)}${element("pre", `\n${text}`)}</div>`;
}

function fieldset(
  { id, input, expected, output, output_a, output_b }: PacketItem,
  allowed: readonly string[],
): string {
  const name = escaped(id);
  const choices = allowed
    .map(escaped)
    .map(
      (verdict) => `<label><input type="radio" name="verdict ${name}" value="${verdict}"> ${verdict}</label>`,
    );
  return `<fieldset name="${name}">${element("legend", id)}
${shown("Input", asText(input))}${shown("Expected", expected === null ? undefined : asText(expected))}
<div class="sides">${shown("Output", output)}${shown("Output A", output_a)}${shown("Output B", output_b)}</div>
<p>${choices.join("")}<label>Why <input name="reason ${name}" size="30"></label></p></fieldset>`;
}

/** For a person to judge a packet offline. @param scriptHash the SHA-256 of `JUDGING_SCRIPT`, in base64. */
export function judgingPage(
  { id, instructions, allowed_verdicts, items }: Packet,
  scriptHash: string,
): string {
  return `${PAGE_START}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${scriptHash}'; form-action 'none'">
<title>Blind judging</title>
<style>${PAGE_STYLE}</style>
<h1>Blind judging</h1>
${element("p", instructions)}
<p>This browser keeps your answers as you go. Save them when you are done, and send back that file.</p>
<form data-packet="${escaped(id)}">
<button disabled hidden></button>
${items.map((item) => fieldset(item, allowed_verdicts)).join("\n")}
<footer><label>Your name <input name="judge" required></label><button>Save verdicts</button> <output></output></footer>
</form>
<script>${JUDGING_SCRIPT}</script>
</html>
`;
}
