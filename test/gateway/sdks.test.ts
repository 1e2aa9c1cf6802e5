import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CHECKOUT, NOTHING_LEFT, launch, runArgs, sweep } from "../support/cli.ts";
import { BLIND_ENGINE, ENGINE, TEST_IMAGE } from "../support/engines.ts";
import { evalFolder, jsonl } from "../support/eval-folder.ts";
import { mockProvider, modelEval, withProvider } from "../support/provider.ts";

/** Neither client is given a URL or a key. */
const APP = `import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { readFileSync } from "node:fs";
const form = readFileSync(0, "utf8");
const messages = [{ role: "user", content: "héllo 世界 again" }];
const claude = { model: "claude-haiku-4-5", max_tokens: 50, messages };
const chat = { model: "gpt-5-mini", messages };
const responses = { model: "gpt-5-mini", input: messages };
const forms = {
  messages: async () => (await new Anthropic().messages.create(claude)).content[0].text,
  messages_beta: async () => (await new Anthropic().beta.messages.create(claude)).content[0].text,
  messages_stream: () => new Anthropic().messages.stream(claude).finalText(),
  chat: async () => (await new OpenAI().chat.completions.create(chat)).choices[0].message.content,
  chat_stream: () => new OpenAI().chat.completions.stream(chat).finalContent(),
  responses: async () => (await new OpenAI().responses.create(responses)).output_text,
  responses_stream: async () => (await new OpenAI().responses.stream(responses).finalResponse()).output[0].content[0].text,
  refused: () => new OpenAI().responses.create({ ...responses, tools: [{ type: "web_search" }] }).catch((error) => error.message),
};
console.log(await forms[form]());`;

const FORMS = [
  "messages",
  "messages_beta",
  "messages_stream",
  "chat",
  "chat_stream",
  "responses",
  "responses_stream",
];

// `npm run test:sdks` runs them on both drivers.
test("the official SDKs work as they are, streamed or not", async () => {
  const provider = await mockProvider();
  const mount = JSON.stringify(join(CHECKOUT, "node_modules"));
  const folder = evalFolder({
    "eval.toml": `workspace = "workspace"\ncases = "cases.jsonl"\nrun = ["{node}", "app.mjs"]\nrepeats = 1
[sandbox]\nupstreams = ["anthropic", "openai"]\nmounts = [{ source = ${mount}, target = "/node_modules" }]`,
    "cases.jsonl": jsonl(
      [...FORMS, "refused"].map((input) => ({ id: input, input, expected: "héllo 世界 again" })),
    ),
    "workspace/app.mjs": APP,
  });
  expect(await sweep(folder, [], { env: provider.env })).toMatchObject({ code: 0 });
  expect(folder.rows()).toMatchObject([
    ...FORMS.map((case_id) => ({
      case_id,
      status: "passed",
      usage: { total_tokens: 15 },
      cost_usd: expect.any(Number),
    })),
    {
      case_id: "refused",
      output: expect.stringMatching(/^403 The evalfarm gateway refused this request: "web_search"/),
      cost_usd: 0,
    },
  ]);
  expect(folder.json("out/summary.json").spend).toMatchObject({ calls: FORMS.length, estimated_calls: 0 });
});

/** The mock ends its stream only once the app, having read its start, has made a second call. */
const STREAMING_APP = `word = sys.stdin.read()
text = ""
for line in post({"model": "dime", "max_tokens": 5, "stream": True, "messages": [{"role": "user", "content": word}]}):
    if b"message_start" in line and line.startswith(b"data"): ask("seen " + word)
    if b"text_delta" in line: text += json.loads(line[5:])["delta"]["text"]
print(text)`;

test.for([
  { name: "bubblewrap", driver: "bubblewrap", image: "host", env: {} },
  {
    name: "an engine with no disk in common, and an image with no Node",
    driver: "docker",
    image: TEST_IMAGE,
    env: { DOCKER_HOST: BLIND_ENGINE },
  },
])("$name: Python's standard library gets a stream as it comes", async ({ driver, image, env }) => {
  const waiting = new Map<string, (go: boolean) => void>();
  const provider = await mockProvider(({ prompt }) => {
    waiting.get(prompt)?.(true);
    const seen = new Promise<boolean>((resolve) => waiting.set(`seen ${prompt}`, resolve));
    return { beforeEvent: (index) => index === 0 || seen };
  });
  const folder = modelEval(3, "", STREAMING_APP);
  folder.replace("eval.toml", "[sandbox]", `[sandbox]\nimage = "${image}"`);
  expect(
    await sweep(folder, ["--driver", driver], withProvider(folder, provider, env as Record<string, string>)),
  ).toMatchObject({ code: 0 });
  expect(folder.rows().map(({ status, cost_usd }) => [status, cost_usd])).toEqual(
    Array(3).fill(["passed", 0.2]),
  );
});

test("a relay image with no Node is refused before any attempt", async () => {
  const provider = await mockProvider();
  const folder = modelEval(1);
  const result = await sweep(
    folder,
    ["--driver", "docker"],
    withProvider(folder, provider, { EVALFARM_RELAY_IMAGE: TEST_IMAGE }),
  );
  expect(result).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/No relay to the model gateway.*EVALFARM_RELAY_IMAGE/s),
  });
});

test("a relay that dies is an infrastructure error, and its attempt runs again", async () => {
  const provider = await mockProvider(({ index }) => {
    const docker = (...args: string[]) =>
      execFileSync("docker", ["--host", ENGINE, ...args], { encoding: "utf8" });
    const relays = docker("ps", "--filter", "label=evalfarm.role=relay", "--format", "{{.Names}}").split(
      "\n",
    );
    if (index === 0) {
      docker(
        "kill",
        relays.find((name) => name.split("-")[3] === String(running.pid))!,
      );
    }
    return {};
  });
  const folder = modelEval(1);
  const running = launch(runArgs("sweep", ["--driver", "docker"]), {
    cwd: folder.root,
    ...withProvider(folder, provider),
  });
  expect(await running.ended).toMatchObject({ code: 0 });
  expect(folder.rows()).toMatchObject([{ status: "passed", cost_usd: 0.1 }]);
  expect(folder.json("out/summary.json").spend.parts).toMatchObject({
    app: { calls: 1 },
    retries: { calls: 1 },
  });
  expect(running.leftovers()).toEqual(NOTHING_LEFT);
});
