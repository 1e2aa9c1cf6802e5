import { join } from "node:path";
import { expect, test } from "vitest";
import { prepareSubmission } from "../../apps/cli/src/submission/submission.ts";
import { mockModel } from "../../examples/mock-provider/mock-model.ts";
import { CHECKOUT, evalfarm, sweep } from "../support/cli.ts";
import { runDirect } from "../support/direct-jobs.ts";
import { evalFolder, jsonl, range } from "../support/eval-folder.ts";
import { KEY, mockProvider } from "../support/provider.ts";

const BOT = { model: "claude-haiku-4-5", upstream: "anthropic" };
const USER = { model: { model: "gpt-5-mini", upstream: "openai" }, persona: "", goal: "Win.", max_turns: 3 };

function talk(turns: string[], simulator?: object, more = {}) {
  const conversation = { turns, simulator: simulator ? { opens: false, ...USER, ...simulator } : null };
  return { conversation: JSON.stringify(conversation), ...more };
}

const contentsOf = (messages: { content: string }[]) => messages.map(({ content }) => content);

test("a simulated user goes on after the script, and its calls count toward nothing of the app's", async () => {
  const { env, calls } = await mockProvider(({ body, prompt }) =>
    body.model === BOT.model ? { text: `re ${prompt}` } : { text: "more", usage: { input: 1000 } },
  );
  const job = talk(["second"], {}, { limits: { calls: 3 } });
  const files = { "p.md": "A secret rule." };
  const { output, messages, spend, failure, log, reserved } = await runDirect(
    { ...BOT, system: "p.md" },
    { env, files, job },
  );

  expect(contentsOf(messages).slice(1)).toEqual([
    "hello",
    "re hello",
    "second",
    "re second",
    "more",
    "re more",
  ]);
  expect([output, failure, spend.stop_reason, spend.usage?.total_tokens]).toEqual([
    "re more",
    null,
    "turn_limit",
    45,
  ]);
  expect(log?.calls.map(({ by }) => by)).toEqual(["app", "app", "app", "simulator"]);
  expect(reserved.map(({ kind }) => kind)).toEqual(["run", "run", "simulator", "run"]);
  expect(calls[2]!.sent).toContain("Win.");
  expect(calls[2]!.sent).not.toContain("secret");
  expect(calls[3]!.sent).not.toContain("Win.");
});

test.each([
  [{ status: 404, body: '{"error": {"message": "no such model"}}' }, "no such model"],
  [{ status: 500 }, "answered 500"],
  [{ text: " " }, "it wrote nothing"],
])("a simulator that answers %j makes an error, and no failure of the app's", async (reply, cause) => {
  const { env } = await mockProvider(({ body }) => (body.model === BOT.model ? {} : reply));
  const setup = { env, upstreams: { openai: { retries: 0 } }, job: talk([], {}) };
  await expect(runDirect(BOT, setup)).rejects.toMatchObject({
    outcome: "error",
    message: expect.stringMatching(new RegExp(`^the simulated user failed: .*${cause}`)),
    log: { calls: [{ by: "app" }, { by: "simulator" }] },
  });
});

test("a service gets each message, the history and one session, and a simulator's last words are sent", async () => {
  const said = ["first", "Yes, do it. [DONE]"];
  const { url, env, calls } = await mockProvider((call) =>
    call.url === "/chat" ? { status: 200, body: "ok" } : { text: said.shift()! },
  );
  const upstreams = { bot: { api: "http", base_url: url, key_env: "BOT_KEY" } };
  const body = { say: "{input}", history: "{messages}", id: "{session}" };
  const setup = { env: { ...env, BOT_KEY: KEY }, upstreams, job: talk([], { opens: true }) };
  const { spend } = await runDirect({ service: "bot", path: "/chat", body }, setup);

  const [first, second, third] = calls.filter((call) => call.url === "/chat").map((call) => call.body);
  expect([first!.say, second!.say, third, second!.id]).toEqual([
    "first",
    "Yes, do it.",
    undefined,
    first!.id,
  ]);
  expect(contentsOf(second!.history as never)).toEqual(["first", "ok", "Yes, do it."]);
  expect(spend.stop_reason).toBeNull();
});

const PROMPT = 'run = { model = "m", upstream = "openai", tools = "t.json" }';

test.each<[string, object, string]>([
  [`${PROMPT}\n[user]\nmodel = "m"`, {}, "needs both `model` and `upstream`"],
  [`${PROMPT}\n[user]\nmodel = "m"\nupstream = "openai"`, {}, "no case has a persona or a goal"],
  ['run = ["cat"]\n[user]', {}, "no case has turns"],
  [PROMPT, { turns: [{ role: "user" }] }, "each as plain text"],
  [PROMPT, { turns: ["and?"] }, '"find" in t.json needs a result'],
])("%j with the case %j is refused", async (config, item, message) => {
  const folder = evalFolder({
    "eval.toml": `cases = "cases.jsonl"\n${config}`,
    "cases.jsonl": jsonl([{ input: "x", expected: "x", ...item }]),
    "t.json": '[{"name": "find"}]',
  });
  await expect(prepareSubmission("sweep", folder.path("eval.toml"), {})).rejects.toThrow(message);
});

test("conversations that open alike are different cases to a climb's split, and plain columns stay a command's", async () => {
  const cases = range(60).map((index) => ({ input: "Hi", Turns: [`Say ${index}`], expected: "x" }));
  const climb = 'cases = "cases.jsonl"\nrun = ["cat"]\nallow = ["p.md"]\npropose = ["true"]\n';
  const folder = evalFolder({
    "talk.toml": `${climb}[user]`,
    "plain.toml": climb,
    "cases.jsonl": jsonl(cases),
  });
  const talking = await prepareSubmission("climb", folder.path("talk.toml"), {});
  const plain = await prepareSubmission("sweep", folder.path("plain.toml"), {});

  expect(new Set(talking.cases?.map(({ split }) => split)).size).toBe(3);
  expect(plain.cases?.[0]).toEqual({
    id: expect.any(String),
    input: "Hi",
    expected: "x",
    fields: { Turns: ["Say 0"] },
  });
});

test("a command keeps its sandbox from turn to turn, and what it reports is added up", async () => {
  const app = `grep -q crash && exit 3
echo x >> /tmp/turns
echo "{\\"output\\": $(wc -l < /tmp/turns), \\"cost_usd\\": 0.25}" > $1`;
  const folder = evalFolder({
    "eval.toml": 'cases = "cases.csv"\nrun = ["sh", "app.sh", "{output}"]\nrepeats = 1\n[user]\n',
    "cases.csv": 'id,Turns,expected\nthree,"a\nb\nc",3\none,d,1\nlate,"e\ncrash\nf",3\n',
    "app.sh": app,
  });
  await sweep(folder);
  expect(folder.rows().map(({ status, cost_usd }) => [status, cost_usd])).toEqual([
    ["passed", 0.75],
    ["passed", 0.25],
    ["crashed", 0.25],
  ]);
});

test("the support bot is graded on its tool calls and its final state, and its user sees no answer", async () => {
  const [provider, folder] = [await mockProvider(mockModel), evalFolder()];
  const config = join(CHECKOUT, "examples/support-bot/eval.toml");
  const args = ["sweep", config, "--output", "out", "--driver", "bubblewrap"];
  const { code, stderr } = await evalfarm(args, { cwd: folder.root, env: provider.env });

  expect(code, stderr).toBe(0);
  expect(folder.rows()).toHaveLength(8);
  expect(folder.rows().filter(({ status }) => status !== "passed")).toMatchObject([
    {
      variant: "lenient.md",
      case_id: "too-late",
      checks: { tools: { pass: false }, state: { pass: false } },
    },
  ]);
  const simulated = provider.calls.filter(({ sent }) => sent.includes("<goal>"));
  expect(simulated.filter(({ sent }) => /not_called|find_order|"101"/.test(sent))).toEqual([]);
  const { parts } = folder.json("out/summary.json").spend;
  expect([parts.simulator.calls, parts.app.calls]).toEqual([
    simulated.length,
    provider.calls.length - simulated.length,
  ]);
  expect(folder.rows().reduce((sum, { cost_usd }) => sum + cost_usd, 0)).toBeCloseTo(parts.app.cost_usd, 8);
});

test("a judging packet shows whole conversations, and the criteria of `pairwise`", async () => {
  const { env } = await mockProvider(({ body, prompt }) => ({
    text:
      body.model === "judge"
        ? '{"reason": "Read.", "verdict": "A"}'
        : `${String(body.model)} heard ${prompt}`,
  }));
  const folder = evalFolder({
    "eval.toml": `cases = "cases.jsonl"\nrepeats = 1\nrun = { model = "{model}", upstream = "anthropic" }
grader = { check = "pairwise", rubric = ["It is brief."], model = "judge", upstream = "anthropic" }
matrix = { model = ["old", "new"] }`,
    "cases.jsonl": jsonl([{ input: "one", turns: ["two"], expected: "Bye" }]),
  });
  const { code, stderr } = await sweep(folder, [], { env });
  expect(code, stderr).toBe(0);
  await evalfarm(["judge-packet", "pairwise", "out#old", "out#new", "--output", "ab"], { cwd: folder.root });
  const page = folder.read("ab/share/index.html");
  expect(page).toContain(
    "user:\none\n\nassistant:\nnew heard one\n\nuser:\ntwo\n\nassistant:\nnew heard two",
  );
  expect(page).toContain("It is brief.");
});
