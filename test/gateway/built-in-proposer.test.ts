import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ticketModel } from "../../examples/mock-provider/ticket-model.ts";
import { CHECKOUT, climb, sweep, verify } from "../support/cli.ts";
import { COLOUR_CASES, colourClimb, decisionsOf } from "../support/climbs.ts";
import { evalFolder, jsonl } from "../support/eval-folder.ts";
import { mockProvider } from "../support/provider.ts";

const adding = (text: string, hypothesis = "A colour is missing.") =>
  JSON.stringify({ hypothesis, edits: [{ path: "prompt.md", old: "", new: text }] });

function builtInClimb(settings: string, config: string) {
  const folder = colourClimb([], config);
  folder.write(
    "eval.toml",
    folder.read("eval.toml").replace(/^propose = .*$/m, () => `propose = { ${settings} }`),
  );
  return folder;
}

test.for([
  {
    driver: "bubblewrap",
    upstream: "anthropic",
    model: "claude-sonnet-4-6",
    effort: { output_config: { effort: "high" } },
  },
  { driver: "docker", upstream: "openai", model: "gpt-5.4", effort: { reasoning_effort: "high" } },
])(
  "$driver, $upstream: it drives a whole climb, and no request of its holds unseen text",
  async ({ driver, upstream, model, effort }) => {
    const script = [
      adding(`${COLOUR_CASES[0]!.input.toUpperCase()}\n`),
      `Here it is:\n\`\`\`json\n${adding("red\n", "Red is not listed.")}\n\`\`\``,
      "I would rather not.",
      adding("purple\n", "Purple may be wanted."),
      "Group one: green and blue are not listed.",
      JSON.stringify({
        hypothesis: "Two colours are left.",
        edits: [{ path: "prompt.md", old: "red\n", new: "red\ngreen\nblue\n" }],
      }),
    ];
    const provider = await mockProvider(({ index }) => ({ text: script[index] }));
    const settings = `model = "${model}", upstream = "${upstream}", effort = "high", guidance = "Keep {braces} & 100% of it."`;
    const folder = builtInClimb(
      settings,
      'max_iterations = 3\nstall_after = 1\nrules = "strict"\nrepeats = 1',
    );
    const result = await climb(folder, ["--driver", driver], { env: provider.env });
    expect(result).toMatchObject({ code: 0, stdout: expect.stringContaining("Recommendation: merge") });
    expect(decisionsOf(folder)).toEqual(["keep", "rollback_no_gain", "keep"]);
    expect(folder.read("workspace/prompt.md")).toBe("Known colours:\nred\ngreen\nblue\n");

    const { calls } = provider;
    expect(calls[0]!.body).toMatchObject({ model, ...effort });
    expect(calls[0]!.sent).toMatch(
      /^(?=.*Keep \{braces\} & 100% of it)(?=.*blue parcel marked tuning)(?=.*grep -qx)/,
    );
    expect(calls[1]!.prompt).toContain("copies the text of a case");
    expect(calls[3]!.prompt).toContain("no valid JSON object");
    expect(calls[4]!.prompt).toMatch(
      /rollback_no_gain.*Purple may be wanted.*sort the failures into groups/s,
    );
    expect(folder.read("out/steps/03/rationale.txt")).toMatch(
      /^Hypothesis: Two colours are left.*Group one/s,
    );
    const sent = calls.map((call) => call.sent).join();
    for (const { id, input } of COLOUR_CASES.filter(({ split }) => split !== "tuning")) {
      expect([id, input].filter((text) => sent.includes(text))).toEqual([]);
    }
    expect(folder.json("out/loop.json").spend.parts).toMatchObject({
      proposer: { calls: 6 },
      app: { calls: 0 },
    });
    expect(folder.rows("out/steps/01/propose-calls.jsonl")).toHaveLength(2);
    expect(await verify(folder)).toMatchObject({ code: 0 });
  },
);

test("replies that cannot be used cost a step and change nothing. A provider that fails ends the run", async () => {
  const outside = JSON.stringify({ hypothesis: "h", edits: [{ path: "app.sh", old: "", new: "echo red" }] });
  const provider = await mockProvider(({ index }) =>
    index < 3 ? { text: outside } : { status: 403, body: "Not in your plan" },
  );
  const folder = builtInClimb('model = "gpt-5.4", upstream = "openai"', "max_iterations = 2");
  const { code, stderr } = await climb(folder, [], { env: provider.env });
  expect([code, decisionsOf(folder)]).toEqual([2, ["propose_failed"]]);
  expect(stderr).toMatch(/app\.sh is not a text file that you may edit.*incomplete.*Not in your plan/s);
});

function ticketRouter(config: string) {
  const folder = evalFolder();
  cpSync(join(CHECKOUT, "examples/ticket-router"), folder.root, { recursive: true });
  folder.write("eval.toml", folder.read(config));
  return folder;
}

test("the example sweep prices each model and effort", async () => {
  const [provider, folder] = [await mockProvider(ticketModel), ticketRouter("sweep.toml")];
  expect(await sweep(folder, ["--limit", "6"], { env: provider.env })).toMatchObject({ code: 0 });
  const { variants, findings } = folder.json("out/summary.json");
  expect(variants.map(({ passed }: { passed: number }) => passed)).toEqual([4, 6, 6, 6]);
  expect(new Set(variants.map(({ cost_usd }: { cost_usd: number }) => cost_usd)).size).toBe(4);
  expect(findings.map(({ id }: { id: string }) => id)).not.toContain("config_not_applied");
});

test("the example cost climb keeps two savings and refuses the one that costs quality", async () => {
  const [provider, folder] = [await mockProvider(ticketModel), ticketRouter("cost-climb.toml")];
  // Half the cases can bound the loss only half as tightly.
  const lines = folder.read("cases.csv").split("\n");
  folder.write("cases.csv", lines.filter((_, at) => at % 2 === 0).join("\n"));
  folder.replace("eval.toml", "max_quality_drop = 0.1", "max_quality_drop = 0.2");
  expect(await climb(folder, [], { env: provider.env })).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("merge_cost"),
  });
  expect(decisionsOf(folder)).toEqual(["keep", "keep", "rollback_regression"]);
  const { sent } = provider.calls.find(({ prompt }) => prompt.includes("<files>"))!;
  expect(sent).toMatch(
    /Caching.*Stale instructions.*The model.*The effort.*input_tokens_cache_read.*claude-opus-5-5 effort=high/,
  );
});

test("it sees a failure's image, and asks again without it if its model takes none", async () => {
  const provider = await mockProvider(({ body, sent }) => {
    if (body.model === "app") return { text: "no" };
    return sent.includes("image_url") ? { status: 400, body: "No images." } : { text: adding("") };
  });
  const cases = ["tuning", "held_out"].map((split) => ({
    id: split,
    input: "Is it red?",
    expected: "yes",
    attachments: `${split}.gif`,
    split,
  }));
  const folder = evalFolder({
    "eval.toml": `cases = "cases.jsonl"\nallow = ["*.md"]\nmax_iterations = 1\nrepeats = 1\nrules = "strict"
run = { model = "app", upstream = "openai", system = "prompt.md" }\npropose = { model = "m", upstream = "openai" }`,
    "cases.jsonl": jsonl(cases),
    "prompt.md": "Answer.\n",
    "tuning.gif": "GIF89a one",
    "held_out.gif": "GIF89a two",
  });
  await climb(folder, [], { env: provider.env });
  expect(decisionsOf(folder)).toEqual(["no_change"]);
  const asked = provider.calls.filter(({ body }) => body.model === "m").map(({ sent }) => sent);
  expect(asked[0]!.match(/data:image[^"]*/g)).toEqual([`data:image/gif;base64,${btoa("GIF89a one")}`]);
  expect(asked[0]).toMatch(/tuning\.gif\W+attached file 1/);
  expect(asked.at(-1)).toMatch(/tuning\.gif\W+not shown/);
});
