import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SPLIT_SCHEMA_VERSION } from "@evalfarm/protocol";
import { afterAll, expect, test } from "vitest";
import { SPLIT_FILE } from "./annotation-files.ts";

const folder = mkdtempSync(join(tmpdir(), "evalfarm-formats-"));
afterAll(() => rmSync(folder, { recursive: true }));

function read(content: object) {
  writeFileSync(
    join(folder, "split.json"),
    JSON.stringify({ schema_version: SPLIT_SCHEMA_VERSION, ...content }),
  );
  return SPLIT_FILE.read(join(folder, "split.json"));
}

test("reads held-out and sealed entries", async () => {
  const split = { held_out: ["h*"], sealed: ["s1"] };
  expect(await read(split)).toMatchObject(split);
});

test.each([
  [{ heldout: ["h*"] }, /Did you mean `held_out`/],
  [{ held_out: ["h*"], tuning: ["t*"] }, /every case that no entry matches is for tuning/],
  [{ held_out: [] }, /`held_out` must not be empty/],
  [{ held_out: [7] }, /`held_out\[0\]` must be text in quotes, but is 7/],
  [{ held_out: ["h*"], schema_version: undefined }, /`schema_version` is missing/],
])("refuses %j", async (content, message) => {
  await expect(read(content)).rejects.toThrow(message);
});
