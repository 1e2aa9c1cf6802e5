import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CHECKOUT, climb } from "../support/cli.ts";
import { evalFolder } from "../support/eval-folder.ts";
import { FIRST_RULE, TICKETS, proposeRules, splitFile } from "../support/tickets.ts";

const INSTALLED = join(CHECKOUT, "node_modules/.cache/evalfarm/promptfoo");

/** Stands in for a model: it follows the rules that it finds in its prompt. */
const PROVIDER = String.raw`
module.exports = class {
  id = () => "router";
  async callApi(prompt) {
    const [ticket, ...rules] = prompt.split("\n");
    const rule = rules.map((line) => line.split(" -> ")).find(([word]) => word && ticket.includes(word));
    return { output: rule?.[1] ?? "other", tokenUsage: { prompt: prompt.length, completion: 1 } };
  }
};
`;

const TESTS = TICKETS.map(({ id, text, queue }) => ({
  description: id,
  vars: { ticket: text },
  assert: [{ type: "equals", value: queue }],
}));

test("a promptfoo eval climbs unchanged, as its prompt is edited", async () => {
  expect(existsSync(INSTALLED), "promptfoo is missing. `npm run test:full` installs it.").toBe(true);
  const folder = evalFolder({
    "eval.toml": `workspace = "workspace"
evaluate = ["{node}", "/opt/promptfoo/node_modules/.bin/promptfoo", "eval", "--no-cache", "--no-share", "--output", "{output}"]
held_out = "split.json"
allow = ["prompt.txt"]
hide = ["tests.json"]
propose = ["sh", "propose.sh", "{failures}"]
max_iterations = 1

[sandbox]
mounts = [{ source = ${JSON.stringify(INSTALLED)}, target = "/opt/promptfoo" }]
env = { PROMPTFOO_DISABLE_TELEMETRY = "1", PROMPTFOO_DISABLE_UPDATE = "1", PROMPTFOO_DISABLE_SHARING = "1" }
`,
    "split.json": splitFile("held-*"),
    "workspace/promptfooconfig.yaml":
      "prompts: [file://prompt.txt]\nproviders: [file://router.cjs]\ntests: file://tests.json\n",
    "workspace/prompt.txt": `Route this: {{ticket}}\n${FIRST_RULE}`,
    "workspace/router.cjs": PROVIDER,
    "workspace/tests.json": JSON.stringify(TESTS),
    "workspace/propose.sh": proposeRules("prompt.txt"),
  });

  const { code, stdout, stderr } = await climb(folder);

  expect(code, stderr).toBe(0);
  expect(stdout).toContain("keep (tuning +66.7 pp, held out +66.7 pp)");
  expect(folder.json("out/loop.json").merge_recommended).toBe(true);
  expect(folder.read("workspace/prompt.txt")).toContain("parcel -> shipping");
  expect(new Set(folder.rows().map((row) => row.case_id))).toEqual(new Set(TICKETS.map(({ id }) => id)));
  expect(folder.rows()[0]).toMatchObject({
    usage: { output_tokens: 1 },
    cost_usd: null,
  });
  const seen = folder.read("out/steps/01/rationale.txt");
  expect(seen).toContain("Something is wrong with my parcel");
  expect(seen).not.toContain("held-");
});
