import { mkdirSync, mkdtempSync, rmSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { hashSandboxSetup } from "./sandbox-setup.ts";

test("a sandbox's setup changes with any file in a mount, and with the worker's choices", async () => {
  const source = mkdtempSync(join(tmpdir(), "setup-test-"));
  onTestFinished(() => rmSync(source, { recursive: true }));
  const file = join(source, "deep/data.txt");
  mkdirSync(join(source, "deep"));
  symlinkSync(source, join(source, "loop"));
  writeFileSync(file, "1");
  utimesSync(file, 1, 1);
  const hash = (runtime = "runc") => hashSandboxSetup([{ source, target: "/data" }], runtime);
  const hashes = [await hash(), await hash(), await hash("runsc")];
  writeFileSync(file, "2");
  hashes.push(await hash());
  rmSync(file);
  hashes.push(await hash());
  expect(hashes.map((each) => hashes.indexOf(each))).toEqual([0, 0, 2, 3, 4]);
});
