import { PROVIDERS } from "@evalfarm/providers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { routeOf } from "./routes.ts";
import type { Upstream } from "./upstreams.ts";

const LAB = {
  name: "lab",
  provider: PROVIDERS.get("openai"),
  url: "http://lab.test/v1",
  allow_paths: ["/v1/embeddings"],
};
const URLS = /^http:\/\/lab\.test\/v1\/(responses|embeddings)(\?beta=true)?$/;

test("any request target is either routed to one of the upstream's own URLs or rejected", () => {
  const noise = fc.string({
    unit: fc.constantFrom(..."/ /v1 /.. %2f ? ?beta=true # @ \\ \n other.test".split(" ")),
    maxLength: 2,
  });
  const outcomes = new Set<string>();
  const property = fc.property(
    noise,
    noise,
    fc.constantFrom("/responses", "/embeddings", "/files"),
    noise,
    (a, b, path, c) => {
      const route = routeOf("POST", `${a}/lab${b}${path}${c}`, [LAB as unknown as Upstream]);
      outcomes.add("url" in route ? "routed" : "rejected");
      if ("url" in route) expect(route.url.href).toMatch(URLS);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 2000 });
  expect(outcomes).toEqual(new Set(["routed", "rejected"]));
});

test.for([
  ["/models/small-1.5:generate", "small-1.5"],
  ["/models/lab%2Fsmall%3A7b:generate", "lab/small:7b"],
  ["/models/:generate", undefined],
  ["/models/..%2Ffiles:generate", undefined],
  ["/models/m%2F..%2Ffiles:generate", undefined],
  ["/models/m/files:generate", undefined],
  ["/models/m:delete", undefined],
])("{model} in an endpoint's path matches a model's name and nothing else: %s", ([path, model]) => {
  const endpoints = { "/models/{model}:generate": LAB.provider!.endpoints["/embeddings"] };
  const upstream = { ...LAB, provider: { ...LAB.provider, endpoints } } as unknown as Upstream;
  expect(routeOf("POST", `/lab${path}`, [upstream])).toMatchObject(model ? { model, path } : { status: 403 });
});

test.for([
  ["/v1/files/file-1/content", "/v1/files/file-1/content"],
  ["/vector_stores/vs_1/search", "/v1/vector_stores/vs_1/search"],
  ["/v1/vector_stores/vs_1", undefined],
  ["/v1/files", undefined],
  ["/v1/files/../batches", undefined],
  ["/v1/files/%2e%2e/batches", undefined],
])("allow_paths takes globs, which lead nowhere else: %s", ([path, reached]) => {
  const upstream = { ...LAB, allow_paths: ["/v1/files/*", "/vector_stores/*/search"] } as unknown as Upstream;
  const route = routeOf("POST", `/lab${path}`, [upstream]);
  expect("url" in route ? route.url.pathname : undefined).toBe(reached);
});
