import fc from "fast-check";
import { expect, test } from "vitest";
import { objectsWith } from "./embedded-json.ts";

test("the last object is found whatever its strings hold, and whatever prose and drafts precede it", () => {
  const prose = fc.string({ unit: fc.constantFrom(...'{}"\\`:, \na'.split(""), '{"verdict": "draft"}') });
  const property = fc.property(prose, prose, (before, verdict) => {
    const reply = `${before}\n\`\`\`json\n${JSON.stringify({ verdict })}\n\`\`\`\nThat is all.`;
    expect(objectsWith("verdict", reply).at(-1)?.value).toEqual({ verdict });
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});
