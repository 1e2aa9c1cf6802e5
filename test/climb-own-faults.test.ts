import { expect, test } from "vitest";
import { climb, verify } from "./support/cli.ts";
import { decisionsOf } from "./support/climbs.ts";
import { jsonl, range } from "./support/eval-folder.ts";
import { mockProvider, modelEval, withProvider } from "./support/provider.ts";

const BUBBLEWRAP = ["--driver", "bubblewrap"];
const GRADER = `read -r request
case $request in
  *prose*) echo "at parse(), line 7" >&2; echo "ParseError: no JSON" >&2; exit 1 ;;
  *shrug*) echo '{"pass": false}' ;;
  *) echo '{"pass": true}' ;;
esac`;
const APP = `model, style = open("setup.txt").read().split()
answer = ask(sys.stdin.read(), model)
print(answer if style == "echo" else style)`;

/** The app's model and style are in `setup.txt`, which each step overwrites with the next of `edits`. */
function setupClimb(edits: string[], config: string) {
  const propose = 'allow = ["setup.txt"]\npropose = ["cp", "edit-{iteration}.txt", "setup.txt"]';
  const folder = modelEval(0, `${propose}\nmax_iterations = ${edits.length}\n${config}`, APP);
  const cases = range(2).map((n) => ({ id: `c${n}`, input: `word${n}`, split: n ? "held_out" : "tuning" }));
  folder.write("cases.jsonl", jsonl(cases));
  folder.write(
    "eval.toml",
    `${folder.read("eval.toml")}[grader]\ndir = "grader"\ncommand = ["sh", "grade.sh"]\n`,
  );
  folder.write("grader/grade.sh", GRADER);
  folder.write("workspace/setup.txt", "dime shrug");
  for (const [index, edit] of edits.entries()) folder.write(`workspace/edit-${index + 1}.txt`, edit);
  return folder;
}

test("edits that call an unpriced model or crash the grader are rolled back, and the climb goes on", async () => {
  const folder = setupClimb(["imaginary echo", "dime prose", "dime echo"], "budget_usd = 50");

  const { code, stderr } = await climb(folder, BUBBLEWRAP, withProvider(folder, await mockProvider()));

  expect(decisionsOf(folder), stderr).toEqual(["rollback_fault", "rollback_fault", "keep"]);
  expect(code).toBe(1);
  expect(stderr).toMatch(/Step 1: the edit brings a fault .*"imaginary"/);
  expect(stderr).toMatch(/step 2: the grader fails on one output .*case "c\d".*\nat parse\(\), line 7/);
  expect(await verify(folder)).toMatchObject({ code: 0 });
});

test("an error that also affects the kept version stops the climb, and a resume evaluates the edit", async () => {
  const folder = setupClimb(["dime echo"], "budget_usd = 0.2");
  const options = withProvider(folder, await mockProvider());

  const stopped = await climb(folder, BUBBLEWRAP, options);
  expect(stopped).toMatchObject({ code: 2, stderr: expect.stringContaining("budget_usd = 0.2") });
  expect(decisionsOf(folder)).toEqual([]);

  folder.replace("eval.toml", "budget_usd = 0.2", "budget_usd = 50");
  await climb(folder, [...BUBBLEWRAP, "--resume"], options);
  expect(decisionsOf(folder)).toEqual(["keep"]);
  expect(await verify(folder)).toMatchObject({ code: 0 });
});
