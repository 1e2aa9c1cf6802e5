// What the soak runs. Each answer depends only on its attempt's seed or input, so any two runs must agree.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { MockCall, MockReply } from "../../examples/mock-provider/server.ts";

export const EVALS = { climb: "hillclimb-run", sandboxes: "sweep", prompts: "sweep" } as const;
export type EvalName = keyof typeof EVALS;

/** Each sweep has two variants. */
const REPEATS = 5;
const COLOURS = ["red", "green", "blue", "black", "white", "pink"];

/** Waits, so that faults find it running. Some print enough for a blob, and a few enough to send it straight to S3. */
const NUMBER_APP = `read -r n; sleep 0.2
case $((EVALFARM_SEED % 200)) in 0) seq "$n" 400000 ;; ?) seq "$n" 20000 ;; esac
if [ $((EVALFARM_SEED / 200 % 100)) -lt "$1" ]; then echo "answer $n."; else echo wrong; fi`;

const COLOUR_APP = `read -r colour _; sleep 0.2
if grep -qx "$colour" prompt.md && [ $((EVALFARM_SEED % 10)) -gt 0 ]; then echo "$colour"; else echo unknown; fi`;

/** Learns a colour at every other step, and between them changes nothing that matters. */
const PROPOSER = `sleep 10; set -- "$1" ${COLOURS.join(" ")}
if [ $(($1 % 2)) = 0 ]; then echo "note $1" >> prompt.md; else shift $(($1 / 2 + 2)); echo "$1" >> prompt.md; fi`;

function csv(count: number, row: (n: number) => string): string {
  return ["input,expected", ...Array.from({ length: count }, (_, n) => row(n))].join("\n");
}

/** Writes each eval into the folder of its name. The two sweeps have this many attempts together. */
export function writeEvals(root: string, attempts: number): void {
  const cases = attempts / (4 * REPEATS);
  const common = 'cases = "cases.csv"\ntimeout_seconds = 120';
  const files = {
    "sandboxes/eval.toml": `${common}\nworkspace = "app"\nrun = ["sh", "app.sh", "{skill}"]\nrepeats = ${REPEATS}\n[grader]\ncheck = "contains"\n[matrix]\nskill = [60, 65]`,
    "sandboxes/cases.csv": csv(cases, (n) => `${n},answer ${n}.`),
    "sandboxes/app/app.sh": NUMBER_APP,
    "prompts/eval.toml": `${common}\nrun = { model = "{model}", upstream = "anthropic", max_tokens = 50 }\nrepeats = ${REPEATS}\nbudget_usd = 1000\n[matrix]\nmodel = ["claude-haiku-4-5", "claude-sonnet-4-5"]`,
    "prompts/cases.csv": csv(cases, (n) => `${n},${n}`),
    "climb/eval.toml": `${common}\nworkspace = "app"\nrun = ["sh", "app.sh"]\nrepeats = 2\nallow = ["prompt.md"]\npropose = ["sh", "propose.sh", "{iteration}"]\nmax_iterations = 8`,
    "climb/cases.csv": csv(120, (n) => `${COLOURS[n % 6]} parcel number ${n},${COLOURS[n % 6]}`),
    "climb/app/app.sh": COLOUR_APP,
    "climb/app/propose.sh": PROPOSER,
    "climb/app/prompt.md": `${COLOURS[0]}\n`,
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
}

/** The number of tokens tells the case and the model, so that the ledger can be matched with the bill. */
export function answer({ prompt, body }: MockCall): MockReply {
  const [n, isLarger] = [Number(prompt), String(body["model"]).includes("sonnet")];
  return {
    text: n % (isLarger ? 5 : 3) ? prompt : "wrong",
    usage: { input: 2 * n + Number(isLarger), output: 1 },
  };
}
