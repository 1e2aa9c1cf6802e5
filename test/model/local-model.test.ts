import { execFileSync } from "node:child_process";
import { readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { freePort } from "../../bench/free-port.ts";
import { CHECKOUT, evalfarm, verify } from "../support/cli.ts";
import { evalFolder } from "../support/eval-folder.ts";
import { serveModel } from "./serve-model.ts";

const SHARED = join(CHECKOUT, "../shared");
let port: number;

beforeAll(async () => {
  port = await freePort();
  // 1,024 tokens for each of the two slots, which a proposer's whole brief does not fit.
  return serveModel("chat", port, "--ctx-size", "2048", "--seed", "1");
});

/** The server's own counts. Its prompt tokens leave out the cached ones, as `input_tokens` does. */
async function serverCounts() {
  const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
  const count = (name: string) => Number(new RegExp(`^llamacpp:${name} (.*)$`, "m").exec(metrics)![1]);
  return { input: count("prompt_tokens_total"), output: count("tokens_predicted_total") };
}

function example(perIntent: number) {
  const folder = evalFolder();
  execFileSync("python3", [
    join(CHECKOUT, "examples/local-model/prepare.py"),
    join(SHARED, "data/banking77/test.csv"),
    folder.path("bank"),
    `--per-intent=${perIntent}`,
  ]);
  symlinkSync(join(CHECKOUT, "node_modules"), folder.path("bank/node_modules"));
  folder.write("bank/operator.toml", folder.read("bank/operator.toml").replaceAll("8080", String(port)));

  const run = async (command: string, config: string, ...more: string[]) => {
    const flags = ["--output", "../out", "--driver", "bubblewrap", "--operator-config", "operator.toml"];
    const result = await evalfarm([command, config, ...flags, ...more], { cwd: folder.path("bank") });
    expect(result.code, result.stderr).not.toBe(2);
    return result;
  };
  const sweepAndCompareTokens = async () => {
    const before = await serverCounts();
    await run("sweep", "sweep.toml");
    const after = await serverCounts();
    const metered = (name: string) => folder.rows().reduce((sum, { usage }) => sum + usage[name], 0);
    expect({ input: metered("input_tokens"), output: metered("output_tokens") }).toEqual({
      input: after.input - before.input,
      output: after.output - before.output,
    });
    expect(folder.json("out/summary.json").spend.tokens).toBe(metered("total_tokens"));
  };
  return { folder, run, sweepAndCompareTokens };
}

test("a sweep through both SDKs meters the tokens that the server counts", async () => {
  const { folder, sweepAndCompareTokens } = example(1);
  await sweepAndCompareTokens();
  const { variants, spend } = folder.json("out/summary.json");
  expect(spend).toMatchObject({ calls: 8, estimated_calls: 0 });
  expect(variants.map(({ passed, failed }: Record<string, number>) => passed! + failed!)).toEqual([4, 4]);
  // Always naming one intent would pass one.
  expect(variants[0].passed).toBeGreaterThan(1);
});

const STREAMING_APP = `import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
const [model, api] = process.argv.slice(2);
const messages = [{ role: "user", content: "Tell a long story." }];
const streams = {
  messages: () => new Anthropic().messages.create({ model, messages, max_tokens: 4, temperature: 0, stream: true }),
  chat: () => new OpenAI().chat.completions.create({ model, messages, max_tokens: 4, temperature: 0, stream: true }),
  responses: () => new OpenAI().responses.create({ model, input: messages, max_output_tokens: 4, temperature: 0, stream: true }),
};
for await (const event of await streams[api]()) console.log(JSON.stringify(event));`;

test("streams of all three APIs are metered too, and seen to be cut off", async () => {
  const { folder, sweepAndCompareTokens } = example(1);
  folder.write("bank/cases.csv", "input,expected\nnone,none\n");
  folder.write("bank/workspace/app.mjs", STREAMING_APP);
  folder.replace("bank/sweep.toml", '["openai", "anthropic"]', '["messages", "chat", "responses"]');
  await sweepAndCompareTokens();
  const traces = readdirSync(folder.path("out/traces")).flatMap((name) => folder.rows(`out/traces/${name}`));
  expect(traces.map(({ usage, stop_reason }) => [usage.output_tokens, stop_reason])).toEqual([
    [4, "max_tokens"],
    [4, "length"],
    [4, "max_output_tokens"],
  ]);
});

test("the model, as a judge with 120 tokens, gives a verdict on every output", async () => {
  const { folder, run } = example(1);
  await run("sweep", "rubric.toml", "--limit", "2");
  expect(folder.rows().map(({ passed }) => typeof passed)).toEqual(["boolean", "boolean"]);
});

test("the model, as a proposer with 400 tokens and a brief over its context, has its edits measured", async () => {
  const { folder, run } = example(2);
  folder.write("bank/workspace/notes.md", "The intents are those of the BANKING77 data set.\n".repeat(40));
  // So small a model now and then copies a case in every try, which rightly costs it the step.
  let stdout = "";
  for (let steps = 1; steps <= 4 && !stdout.includes("(tuning"); steps++) {
    const config = folder.read("bank/climb.toml");
    folder.write(
      "bank/steps.toml",
      config.replace("max_iterations = 2", `max_iterations = ${steps}\nstall_after = 5`),
    );
    ({ stdout } = await run("hillclimb-run", "steps.toml", ...(steps > 1 ? ["--resume"] : [])));
  }
  expect(stdout).toMatch(/^\d\. \w+ \(tuning .*Recommendation: \w+\n$/ms);
  const calls = folder.rows("out/steps/01/propose-calls.jsonl");
  expect([calls[0].status, calls.at(-1).stop_reason]).toEqual([400, "stop"]);
  expect((await verify(folder)).code).toBe(0);
});
