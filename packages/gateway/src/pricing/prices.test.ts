import { operatorConfigSchema } from "@evalfarm/protocol";
import { NO_TOKENS, type ReplySummary } from "@evalfarm/providers";
import { expect, test } from "vitest";
import { pricerFor } from "./prices.ts";
import { chooseUpstreams, upstreamsOf } from "../upstreams.ts";

const PRICES = { own: { input: 1, output: 1 } };
const CONFIG = operatorConfigSchema.parse({
  upstreams: {
    openai: { prices: PRICES },
    local: { api: "openai", base_url: "http://127.0.0.1:1/v1", prices: PRICES },
  },
});
const UPSTREAMS = upstreamsOf(CONFIG, { OPENAI_API_KEY: "dummy", ANTHROPIC_API_KEY: "dummy" });
const TOKENS = { ...NO_TOKENS, input: 100_000, cacheRead: 100_000, output: 10_000 };
const stating = (usage: Record<string, number | boolean | Record<string, number>>) => ({
  body: { usage },
});

test.for<[string, string, Partial<ReplySummary>, number | null]>([
  ["the default tier", "gpt-5", { serviceTier: "default" }, 0.2375],
  ["a listed tier", "gpt-5", { serviceTier: "flex" }, 0.11875],
  ["a tier that is not listed", "gpt-5", { serviceTier: "scale" }, null],
  ["Anthropic's standard tier", "claude-haiku-4-5", { serviceTier: "standard" }, 0.16],
  ["Anthropic's priority tier", "claude-haiku-4-5", { serviceTier: "priority" }, null],
  ["the operator's price, on any tier", "own", { serviceTier: "scale" }, 0.21],
  ["a stated cost", "own", stating({ cost: 0.5 }), 0.5],
  ["a free call", "gpt-5", stating({ cost: 0 }), 0],
  ["a negative stated cost", "gpt-5", stating({ cost: -1 }), 0.2375],
  [
    "a router's fee and the user's own key",
    "m",
    stating({ cost: 0.25, is_byok: true, cost_details: { upstream_inference_cost: 5 } }),
    5.25,
  ],
  ["Claude Code's default model", "claude-opus-5-6", {}, 0.62],
  ["Codex's default model", "gpt-6.3-astra", {}, 1.24],
  ["a model whose name only starts like a listed one", "gpt-6.3-astra-pro", {}, null],
])("a call is priced correctly with %s", async ([, model, answer, cost]) => {
  const [upstream] = chooseUpstreams(UPSTREAMS, [model.startsWith("claude") ? "anthropic" : "openai"]);
  const price = await pricerFor(upstream!);
  expect(price(TOKENS, model, answer)).toEqual(cost === null ? null : expect.closeTo(cost, 10));
});

test("the upstream `local` is free, but for a model that has a price", async () => {
  const price = await pricerFor(chooseUpstreams(UPSTREAMS, ["local"])[0]!);
  expect([price(TOKENS, "gpt-5", null), price(TOKENS, "own", null)]).toEqual([0, 0.21]);
});
