import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { RunSpec, RunState } from "@evalfarm/protocol";
import type { RunFolder } from "@evalfarm/run-folder";
import { BlobFolder, writeFileEntry, writeTree } from "@evalfarm/workspace";
import { expect, onTestFinished, test, vi } from "vitest";
import { Output } from "../terminal/output.ts";
import { applyKept } from "./apply-kept.ts";

test("a credential file in an earlier release's snapshot does not count as a kept edit", async () => {
  const root = mkdtempSync(join(tmpdir(), "apply-kept-test-"));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const blobs = new BlobFolder(root);
  const prompt = await writeFileEntry("prompt.md", "old\n", blobs);
  const tree = await writeTree([prompt, await writeFileEntry(".npmrc", "dummy\n", blobs)], blobs);
  const spec = {
    origin: { expected: await writeTree([prompt], blobs) },
    choices: { credential_files: [".npmrc"] },
  } as RunSpec;
  const state = { status: "complete", files: {}, climb: { kept: [{ tree }], final: null } } as RunState;
  const folder = { path: root, stateFolder: root } as RunFolder;
  const output = new Output({});
  const note = vi.spyOn(output, "note");

  expect(await applyKept(state, { spec, root, folder, blobs, output })).toBe(true);
  expect(note).not.toHaveBeenCalled();
});
