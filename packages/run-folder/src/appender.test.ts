import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { Appender } from "./appender.ts";

const folder = mkdtempSync(join(tmpdir(), "evalfarm-appender-"));
afterAll(() => rmSync(folder, { recursive: true }));

const LONG = "沙".repeat(200_000);

test("writes texts in order, also past its buffer, and counts their bytes", async () => {
  const file = new Appender(join(folder, "new/file"));
  for (const text of ["a", LONG, "b"]) await file.add(text);
  expect(file.bytes).toBe(600_002);
  await file.close("c");
  expect(readFileSync(join(folder, "new/file"), "utf8")).toBe(`a${LONG}bc`);
});

test("a write error rejects every later call", async () => {
  mkdirSync(join(folder, "taken"));
  const file = new Appender(join(folder, "taken"));
  await expect(file.add(LONG)).rejects.toThrow("EISDIR");
  await expect(file.add("a")).rejects.toThrow("EISDIR");
  await expect(file.close()).rejects.toThrow("EISDIR");
});
