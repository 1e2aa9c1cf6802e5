// Downloads the providers' own SDKs from npm and PyPI.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { embeddingModel } from "../../examples/mock-provider/embeddings.ts";
import { CHECKOUT, sweep } from "../support/cli.ts";
import { evalFolder, jsonl } from "../support/eval-folder.ts";
import { mockProvider } from "../support/provider.ts";

const PINNED = join(CHECKOUT, "test/tools/sdks");
const read = (name: string) => readFileSync(join(PINNED, name), "utf8");
const PINS = createHash("sha256").update(read("package-lock.json") + read("requirements.txt"));
const INSTALLED = join(CHECKOUT, "node_modules/.cache/evalfarm", `sdks-${PINS.digest("hex").slice(0, 12)}`);

beforeAll(() => {
  if (existsSync(join(INSTALLED, "done"))) return;
  cpSync(PINNED, INSTALLED, { recursive: true });
  // The sandbox's user must be able to read them.
  const script = `umask 022; npm ci --ignore-scripts --no-audit --no-fund
    /usr/bin/pip3 install --quiet --upgrade --no-deps --only-binary :all: --target python --requirement requirements.txt`;
  execFileSync("bash", ["-ec", script], { cwd: INSTALLED });
  writeFileSync(join(INSTALLED, "done"), "");
}, 900_000);

const TEXT = "héllo 世界 again";
const OUTPUTS = { whole: TEXT, stream: TEXT, embed: "256", refused: "AccessDeniedException" };
const casesOf = (clients: string[], ...forms: (keyof typeof OUTPUTS)[]) =>
  clients.flatMap((client) =>
    ["whole" as const, "stream" as const, ...forms].map((form) => ({
      id: `${client}-${form}`,
      input: `${client} ${form}`,
      expected: OUTPUTS[form],
    })),
  );
const CASES = [
  ...casesOf(["anthropic", "anthropic_bedrock"]),
  ...casesOf(["openai", "gemini", "vertex"], "embed"),
  ...casesOf(["aws"], "embed", "refused"),
];
const ON_VERTEX = [
  ...casesOf(["anthropic_vertex"]),
  ...casesOf(["gemini", "vertex_project", "project_only"], "embed"),
];
const APPS = { "app.py": "{python}", "app.mjs": "{node}" };
const UPSTREAMS = ["anthropic", "openai", "gemini", "bedrock"];

test.for([
  ["app.py", "bubblewrap", UPSTREAMS, CASES],
  ["app.mjs", "docker", UPSTREAMS, [...CASES, ...casesOf(["ai_gemini", "ai_bedrock"], "embed")]],
  ["app.py", "docker", ["azure"], casesOf(["azure"], "embed")],
  ["app.mjs", "bubblewrap", ["azure"], casesOf(["azure"], "embed")],
  ["app.py", "bubblewrap", ["anthropic", "gemini"], ON_VERTEX],
  ["app.mjs", "bubblewrap", ["anthropic", "gemini"], ON_VERTEX],
] as const)(
  "%s on %s: the SDKs of %j work as they are, and are metered",
  async ([app, driver, upstreams, cases]) => {
    // An Azure deployment answers under its model's name.
    const provider = await mockProvider(
      (call) =>
        embeddingModel(call) ?? (call.url.includes("/gpt-prod/") ? { model: "gpt-5-mini-2025-08-07" } : {}),
    );
    const mounts = ["node_modules", "python"].map(
      (name) => `{ source = ${JSON.stringify(join(INSTALLED, name))}, target = "/${name}" }`,
    );
    const folder = evalFolder({
      "eval.toml": `workspace = "workspace"\ncases = "cases.jsonl"\nrun = ["${APPS[app]}", "${app}"]\nrepeats = 1
[sandbox]\nupstreams = ${JSON.stringify(upstreams)}\nmounts = [${mounts.join(", ")}]
env = { PYTHONPATH = "/python" }`,
      "cases.jsonl": jsonl([...cases]),
      [`workspace/${app}`]: read(app),
      "vertex.toml": ["anthropic", "gemini"]
        .map(
          (name) =>
            `[upstreams.${name}]\nbase_url = "${provider.url}/v1/projects/p/locations/global"\nkey_env = "GEMINI_API_KEY"\n`,
        )
        .join(""),
    });
    const vertex = { EVALFARM_OPERATOR_CONFIG: folder.path("vertex.toml") };
    const env = { ...provider.env, ...(cases === ON_VERTEX && vertex) };
    const result = await sweep(folder, ["--driver", driver, "--concurrency", "2"], { env });
    expect(
      folder.rows().filter(({ status }) => status !== "passed"),
      result.stderr,
    ).toEqual([]);
    expect(folder.rows()).toMatchObject(
      cases.map(({ id }) => ({
        case_id: id,
        cost_usd: id.endsWith("refused") ? 0 : expect.toSatisfy((cost) => cost > 0),
        ...(/whole|stream/.test(id) && { usage: { total_tokens: 15 } }),
      })),
    );
    expect(JSON.stringify(folder.json("out/summary.json"))).not.toContain("model_mismatch");
  },
);
