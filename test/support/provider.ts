import { onTestFinished } from "vitest";
import {
  type MockCall,
  type MockProvider,
  type MockReply,
  startMockProvider,
} from "../../examples/mock-provider/server.ts";
import { type EvalFolder, evalFolder, jsonl, range } from "./eval-folder.ts";

export const KEY = "sk-dummy-4f1c9a7e52b8d036";

export async function mockProvider(script: (call: MockCall) => MockReply | Promise<MockReply> = () => ({})) {
  const provider = await startMockProvider(script, { key: KEY });
  onTestFinished(() => provider.close());
  return provider;
}

/** A model of the tests' own, at which an answer of the mock's usual size costs $0.10. */
export const DIME_PRICES = "[upstreams.anthropic.prices]\ndime = { input = 5000, output = 10000 }\n";

export function billOf({ billed }: MockProvider) {
  return billed.reduce((sum, { usage }) => sum + usage.input * 0.005 + usage.output * 0.01, 0);
}

/** Python's standard library alone. `ask(text)` returns a model's answer. */
export const ASK = `import json, os, sys, urllib.request
def post(body):
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
    return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers))
def ask(text, model="dime", **more):
    reply = json.load(post({"model": model, "max_tokens": 5, "messages": [{"role": "user", "content": text}], **more}))
    return reply["content"][0]["text"]
`;

/** Prints the model's answer to its stdin. It starts in a quarter of the time that importing urllib takes. */
const ECHO_APP = String.raw`import _socket, os, sys
_, _, address, path = os.environ["ANTHROPIC_BASE_URL"].split("/", 3)
body = '{"model": "dime", "max_tokens": 5, "messages": [{"role": "user", "content": "%s"}]}' % input()
link = _socket.socket()
link.connect(("127.0.0.1", int(address.split(":")[1])))
link.sendall(f"POST /{path}/v1/messages HTTP/1.0\r\nHost: {address}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
reply = b"".join(iter(lambda: link.recv(9999), b"")).decode()
if reply.split()[1] != "200": sys.exit(reply)
print(reply.split('"text":"')[1].split('"')[0])`;

export function echoCases(count: number) {
  return range(count).map((index) => ({ id: `c${index}`, input: `word${index}`, expected: `word${index}` }));
}

/** An eval whose app passes where the mock echoes its input. `config` goes above [sandbox]. */
export function modelEval(cases: number, config = "", app?: string, operator = ""): EvalFolder {
  const run = /^run =/m.test(config) ? "" : 'run = ["{python}", "app.py"]\n';
  return evalFolder({
    "eval.toml": `workspace = "workspace"\ncases = "cases.jsonl"\n${run}repeats = 1\n${config}\n[sandbox]\nupstreams = ["anthropic"]\n`,
    "cases.jsonl": jsonl(echoCases(cases)),
    "workspace/app.py": app === undefined ? ECHO_APP : `${ASK}${app}\n`,
    "operator.toml": `[upstreams.anthropic]\n${operator}\n${DIME_PRICES}`,
  });
}

/** The environment of a worker that has the folder's `operator.toml` and the mock. */
export function withProvider(folder: EvalFolder, provider: MockProvider, env: Record<string, string> = {}) {
  return { env: { ...provider.env, EVALFARM_OPERATOR_CONFIG: folder.path("operator.toml"), ...env } };
}
