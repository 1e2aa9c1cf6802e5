import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parse, stringify } from "yaml";
import { evalFolder } from "../support/eval-folder.ts";
import { CHECKOUT, output } from "./rig.ts";

const read = (name: string) => readFileSync(join(CHECKOUT, name), "utf8");

/** actionlint reads no step of an action, so this makes them a workflow's. */
function asWorkflow(action: string) {
  const { inputs, outputs, runs } = parse(action);
  const mapped = (table: object, to: (entry) => unknown) =>
    Object.fromEntries(Object.entries(table).map(([name, entry]) => [name, to(entry)]));
  const job = {
    "runs-on": "ubuntu-latest",
    outputs: mapped(outputs, ({ value }) => value),
    steps: runs.steps,
  };
  const call = { inputs: mapped(inputs, () => ({ type: "string" })) };
  return stringify({ on: { workflow_call: call }, jobs: { job } });
}

function lint(action: string) {
  const { root } = evalFolder({
    ".git/HEAD": "",
    ".github/workflows/gate.yml": read("examples/github-actions/eval-gate.yml"),
    ".github/workflows/steps.yml": asWorkflow(action),
    "evalfarm/action.yml": action,
  });
  return output("actionlint", [], { cwd: root }).catch((error) => error.stdout || error.message);
}

it("actionlint accepts the action and the workflow that uses it, and would notice a renamed input", async () => {
  expect(await lint(read("action.yml"))).toBe("");
  expect(await lint(read("action.yml").replace("  farm-token:", "  token:"))).toMatch(
    /input "farm-token" is not defined[^]*property "farm-token" is not defined/,
  );
});
