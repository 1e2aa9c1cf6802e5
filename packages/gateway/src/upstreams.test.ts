import { operatorConfigSchema } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { chooseUpstreams, sandboxVariables, upstreamsOf } from "./upstreams.ts";

const choose = (names: string[], env: Record<string, string>, upstreams = {}) =>
  chooseUpstreams(upstreamsOf(operatorConfigSchema.parse({ upstreams }), env), names);

test.each(["http://mock.test", "http://mock.test/", "http://mock.test/v1", " http://mock.test/v1/\n"])(
  "Anthropic's base URL may be written as %j",
  (ANTHROPIC_BASE_URL) => {
    const [upstream] = choose(["anthropic"], { ANTHROPIC_BASE_URL, ANTHROPIC_API_KEY: "secret\r\n" });
    expect([upstream!.url.href, upstream!.key]).toEqual(["http://mock.test/v1", "secret"]);
  },
);

test.each([
  ["openai", {}, /OPENAI_API_KEY is not set/],
  [
    "openai",
    { OPENAI_API_KEY: "k", OPENAI_BASE_URL: "http://me:secret@mock.test" },
    /^(?!.*secret).*OPENAI_BASE_URL/,
  ],
  ["opnai", {}, /no upstream "opnai". Choose one of anthropic, openai/],
])("%s with %j is rejected with the cause", (name, env, cause) => {
  expect(() => choose([name], env)).toThrow(cause);
});

test("a sandbox gets a URL for each upstream, each SDK's variables for the first upstream of its provider, and no key", () => {
  const lab = { api: "openai", base_url: "http://mock.test/v1", key_env: "LAB_KEY" };
  const variables = sandboxVariables(
    choose(["lab", "openai"], { LAB_KEY: "secret", OPENAI_API_KEY: "secret" }, { lab }),
  );
  expect(variables).toMatchObject({
    OPENAI_BASE_URL: "http://127.0.0.1:7401/lab/v1",
    EVALFARM_UPSTREAM_OPENAI_URL: "http://127.0.0.1:7401/openai/v1",
  });
  expect(JSON.stringify(variables)).not.toContain("secret");
});
