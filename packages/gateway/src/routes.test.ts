import fc from "fast-check";
import { expect, test } from "vitest";
import { routeOf } from "./routes.ts";
import type { Upstream } from "./upstreams.ts";

const LAB = { name: "lab", api: "openai", url: "http://lab.test/v1", allow_paths: ["/v1/embeddings"] };
const URLS = /^http:\/\/lab\.test\/v1\/(responses|embeddings)(\?beta=true)?$/;

test("whatever its target, a request is routed to one of the upstream's own URLs or refused", () => {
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
      outcomes.add(typeof route);
      if (typeof route !== "string") expect(route.url.href).toMatch(URLS);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 2000 });
  expect(outcomes).toEqual(new Set(["string", "object"]));
});
