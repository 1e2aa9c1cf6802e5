import { expect, test } from "vitest";
import { embeddingModel } from "../../examples/mock-provider/embeddings.ts";
import { judgeModel } from "../../examples/mock-provider/judge-model.ts";
import { mockUpstream } from "../../packages/gateway/src/session.test-support.ts";
import { sweep } from "../support/cli.ts";
import { evalFolder, jsonl } from "../support/eval-folder.ts";
import { KEY, mockProvider } from "../support/provider.ts";

const APP = `import json, os, sys, urllib.request
def post(name, path, body):
    return json.load(urllib.request.urlopen(os.environ[f"EVALFARM_UPSTREAM_{name}_URL"] + path, json.dumps(body).encode()))
vector = post("LOCAL", "/embeddings", {"model": "small", "input": sys.stdin.read()})["data"][0]["embedding"]
messages = [{"role": "user", "content": post("STORE", "/search", {"vector": vector})["found"]}]
print(post("LOCAL", "/chat/completions", {"model": "home-made", "messages": messages})["choices"][0]["message"]["content"])`;

test("a retrieval app runs free on a local model and a service, and is graded on Vertex and on Bedrock", async () => {
  const provider = await mockProvider((call) =>
    call.url === "/store/search"
      ? { status: 200, body: '{"found": "red apple"}' }
      : (embeddingModel(call) ?? judgeModel(call) ?? {}),
  );
  const issuer = await mockUpstream({ body: { access_token: KEY, expires_in: 3600 } });
  const folder = evalFolder({
    "eval.toml": `workspace = "workspace"\ncases = "cases.jsonl"\nrun = ["{python}", "app.py"]\nrepeats = 1\nbudget_usd = 1
[sandbox]\nupstreams = ["local", "store"]
[[graders]]\nname = "judged"\nrubric = ["It names the fruit."]\nmodel = "gemini-2.5-flash"\nupstream = "gemini"
[[graders]]\nname = "near"\ncheck = "similarity"\nthreshold = 0.9\nmodel = "amazon.titan-embed-text-v2:0"\nupstream = "bedrock"`,
    "cases.jsonl": jsonl([{ id: "a", input: "fruit", expected: "apple, red" }]),
    "workspace/app.py": APP,
    "operator.toml": `[upstreams.local]\nkey_env = "KEY"
[upstreams.store]\napi = "http"\nbase_url = "${provider.url}/store"\nkey_env = "KEY"`,
    "google.json": JSON.stringify({
      type: "external_account_authorized_user",
      audience: "fake",
      refresh_token: "fake",
      token_url: issuer.url,
    }),
  });
  const env = {
    KEY,
    NO_PROXY: "127.0.0.1",
    GOOGLE_GEMINI_BASE_URL: `${provider.url}/v1/projects/p/locations/global`,
    GOOGLE_APPLICATION_CREDENTIALS: folder.path("google.json"),
    GOOGLE_CLOUD_PROJECT: "p",
    AWS_ENDPOINT_URL_BEDROCK_RUNTIME: provider.url,
    AWS_ACCESS_KEY_ID: KEY,
    AWS_SECRET_ACCESS_KEY: "fake",
  };
  const flags = [
    "--driver",
    "bubblewrap",
    "--operator-config",
    "operator.toml",
    "--local-model",
    provider.url,
  ];
  const result = await sweep(folder, flags, { env });
  expect(result.code, result.stderr).toBe(0);
  expect(folder.rows()).toMatchObject([{ status: "passed", output: "red apple\n", cost_usd: 0 }]);
  expect(folder.json("out/summary.json").spend.parts).toMatchObject({
    app: { calls: 2, cost_usd: 0 },
    graders: { cost_usd: expect.toSatisfy((cost) => cost > 0) },
  });
});
