// Writes the folder of a sweep with made-up attempts, as a command does at its end: FOLDER CASES OUTPUT_BYTES.
// Sandboxes would take many minutes to make as many.
import { randomBytes, randomUUID } from "node:crypto";
import {
  type Attempt,
  type RunSpec,
  type RunState,
  type SubmittedRun,
  UNKNOWN_PROVENANCE,
} from "@evalfarm/protocol";
import { RunFolder } from "@evalfarm/run-folder";

const [path, cases, outputBytes] = [process.argv[2]!, Number(process.argv[3]), Number(process.argv[4])];
const VARIANTS = ["first", "second"];
const filler = randomBytes(500)
  .toString("hex")
  .repeat(Math.ceil(outputBytes / 1000))
  .slice(0, outputBytes);

/** The second variant fails every thousandth case. */
async function* attempts(): AsyncGenerator<Attempt> {
  for (const variant of VARIANTS) {
    for (let n = 0; n < cases; n += 1) {
      const pass = variant === "first" || n % 1000 !== 999;
      yield {
        version: "00-baseline",
        measurement: "main",
        variant,
        case_id: `case-${n}`,
        repeat: 1,
        split: null,
        group: null,
        suite: null,
        message: null,
        transcript: null,
        calls: [],
        duration_ms: n % 5e3,
        usage: null,
        cost_usd: null,
        stop_reason: null,
        model: null,
        status: pass ? "passed" : "failed",
        checks: { exact: { pass } },
        input: `question ${n}`,
        expected: `answer ${n}`,
        output: `${variant} says ${n}. ${filler} The end of ${n}.`,
        stderr: "",
      };
    }
  }
}

const spec = {
  origin: { name: "large.toml" },
  evaluation: { form: "run", graders: [], collect: [] },
  variants: VARIANTS.map((name) => ({ name, values: {} })),
} as unknown as RunSpec;
const state = { id: randomUUID(), status: "interrupted", averages: [], notices: [] } as unknown as RunState;
const folder = await RunFolder.at(path, "sweep", false);
const entry = {
  ...UNKNOWN_PROVENANCE,
  id: state.id,
  status: state.status,
  project: "default",
  user: "",
  command: "sweep",
  config: "large.toml",
  name: "large",
  created_at: new Date().toISOString(),
  ended_at: null,
  scores: [],
  spec,
} as SubmittedRun;
await folder.finish(spec, state, { attempts, async *calls() {}, submitted: async () => entry });
