import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { expect, onTestFinished, test } from "vitest";
import { AttemptFiles } from "../attempt-files.ts";
import { StoredAttempts } from "./stored-attempts.ts";

test("verify keeps none of an attempt's long texts in memory, nor the files that it left", async () => {
  const folder = await mkdtemp(join(tmpdir(), "stored-attempts-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const long = "x".repeat(20_000);
  const attempt = {
    version: "00",
    measurement: "main",
    variant: "v",
    case_id: "c",
    repeat: 1,
    split: null,
    group: null,
    suite: null,
    status: "passed",
    checks: {},
    message: null,
    calls: [],
    duration_ms: null,
    usage: null,
    cost_usd: null,
    stop_reason: null,
    model: null,
    input: long,
    expected: long,
    output: long,
    stderr: long,
    transcript: long,
    files: [{ path: "a.txt", text: long }],
  };
  await new AttemptFiles(folder, () => undefined).write(Readable.from([attempt]), () => Promise.resolve());

  const kept = (await StoredAttempts.read(folder)).of("main", "00")?.get("c");

  expect(kept).toMatchObject([{ status: "passed" }]);
  expect(JSON.stringify(kept).length).toBeLessThan(1000);
});
