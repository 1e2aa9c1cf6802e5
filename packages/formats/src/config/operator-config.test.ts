import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readOperatorConfig } from "./operator-config.ts";

function read(text: string, localModel?: string) {
  const folder = mkdtempSync(join(tmpdir(), "operator-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "operator.toml"), text);
  return readOperatorConfig(join(folder, "operator.toml"), localModel);
}

test("reads sizes as a run's config does, with a byte order mark and CRLF too", async () => {
  expect(
    await read('\ufeff[ceilings]\r\nmemory = "4g"\r\n[coordinator]\r\nupload_limit = "1 MiB"\r\n'),
  ).toMatchObject({
    ceilings: { memory: 4 * 2 ** 30 },
    coordinator: { upload_limit: 2 ** 20, requests_per_second: 500 },
  });
});

test.each([
  ["[ceilings]\nmemroy = 1", /memroy.*memory/],
  ["[cordinator]", /cordinator.*coordinator/],
  ["[upstreams.openai]\nconcurency = 1", /concurency.*concurrency/],
  ['[sandbox]\nmounts = ["data"]', /absolute/],
  ['[upstreams.lab]\napi = "openai"', /needs both/],
])("%j is refused with its cause", async (text, cause) => {
  await expect(read(text)).rejects.toThrow(cause);
});

test.each([
  'key_env = "gsk_secret1"',
  "key_env = gsk_secret1",
  'key = "gsk_secret1"',
  'key_header = "Bearer gsk_secret1"',
  "headers = { a = Bearer gsk_secret1 }",
])("the refusal of %s does not repeat the key", async (line) => {
  await expect(read(`[upstreams.openai]\n${line}`)).rejects.toThrow(/^(?![^]*gsk_secret1)/);
});

test("--local-model defines an upstream, to which the operator's config may add prices and limits", async () => {
  expect((await readOperatorConfig(undefined, "localhost:11434")).upstreams).toMatchObject({
    local: { api: "openai", base_url: "http://localhost:11434/v1", concurrency: 4 },
  });
  const text = "[upstreams.local]\nconcurrency = 1\nprices = { big = { input = 1, output = 2 } }";
  expect((await read(text, "http://127.0.0.1:8080/api")).upstreams).toMatchObject({
    local: { base_url: "http://127.0.0.1:8080/api", concurrency: 1, prices: { big: { input: 1 } } },
  });
});

test.each(["llama3", "qwen3:8b", "ftp://localhost"])(
  "--local-model %s is refused, as it is no URL",
  async (value) => {
    await expect(readOperatorConfig(undefined, value)).rejects.toThrow(/takes the server's URL/);
  },
);
