import { expect, test } from "vitest";
import { rewardsSchema } from "./tasks.ts";

test("refuses a reward named __proto__, whose failure would be lost", () => {
  const { error } = rewardsSchema.safeParse({ tests: 1, ["__proto__"]: 0 });
  expect(error?.issues).toMatchObject([{ path: ["__proto__"], message: expect.stringMatching(/reserved/) }]);
});
