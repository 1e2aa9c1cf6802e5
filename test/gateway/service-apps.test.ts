import { expect, test } from "vitest";
import { runDirect } from "../support/direct-jobs.ts";
import { KEY, mockProvider } from "../support/provider.ts";

const TEXT = 'a/b?c=d#e&f "g"\r\nx-admin: 1 {session} 100% 中文';

async function staging(status: number, body: string) {
  const { url, calls } = await mockProvider(() => ({ status, body }));
  const upstreams = { staging: { api: "http", base_url: `${url}/base`, key_env: "STAGING_KEY" } };
  return { calls, setup: { upstreams, env: { STAGING_KEY: KEY }, input: TEXT } };
}

test("a case's text stays text in the path, the query, a header and the body", async () => {
  const { calls, setup } = await staging(200, '{"reply": [{"text": "hi"}]}');
  const app = {
    service: "staging",
    path: "/{route}/{input}?q={input}",
    headers: { "X-Text": "{input}" },
    body: { message: "{input}", quoted: ["<{input}>"], n: 1 },
    output: "reply.0.text",
  };
  const { output, failure, spend } = await runDirect(app, {
    ...setup,
    job: { values: { route: "v2/chat" } },
  });
  const form = { "content-type": "application/x-www-form-urlencoded" };
  await runDirect({ service: "staging", headers: form, body: "q={input}&n=1" }, setup);
  await runDirect({ service: "staging", body: '{"q": "{input}"}' }, setup);

  const encoded = encodeURIComponent(TEXT);
  expect([output, failure, spend.cost_usd]).toEqual(["hi", null, null]);
  expect(calls[0]).toMatchObject({
    url: `/base/v2/chat/${encoded}?q=${encoded}`,
    headers: { "x-text": encoded },
  });
  expect(calls[0]!.headers).not.toHaveProperty("x-admin");
  expect(calls[0]!.body).toEqual({ message: TEXT, quoted: [`<${TEXT}>`], n: 1 });
  expect(Object.fromEntries(new URLSearchParams(calls[1]!.sent))).toEqual({ q: TEXT, n: "1" });
  expect(calls[2]).toMatchObject({ body: { q: TEXT }, headers: { "content-type": "application/json" } });
});

test.each([
  [200, '{"reply": {"txt": "hi"}}', 'no "reply.text", which run.output names. Its "reply" has the keys: txt'],
  [200, '{"answer": 1}', "It has the keys: answer"],
  [200, "<html>", 'It is not JSON: "<html>"'],
  [404, "gone", 'the service answered GET /chat with 404: "gone"'],
])("a reply of %i %s fails the attempt with its cause", async (status, body, message) => {
  const { setup } = await staging(status, body);
  const { failure } = await runDirect({ service: "staging", path: "/chat", output: "reply.text" }, setup);
  expect(failure).toEqual({ status: "crashed", message: expect.stringContaining(message) });
});

test("a model's upstream as a service, or the reverse, stops the run", async () => {
  const { setup } = await staging(200, "");
  const env = { ...setup.env, OPENAI_API_KEY: "unused" };
  for (const app of [{ service: "openai" }, { model: "m", upstream: "staging" }]) {
    await expect(runDirect(app, { ...setup, env })).rejects.toMatchObject({ outcome: "halt" });
  }
});
