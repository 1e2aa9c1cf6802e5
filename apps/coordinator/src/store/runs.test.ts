import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runEntrySchema } from "@evalfarm/protocol";
import { findRunFolders } from "@evalfarm/run-folder";
import { expect, onTestFinished, test } from "vitest";
import { backUp } from "./backup.ts";
import { releasedFolder } from "./conformance.test-support.ts";
import { openStore } from "./store.ts";

test("a store of format 1 can be backed up as it is, and its runs get a name and the scores of their folders", async () => {
  const root = releasedFolder();
  expect(await backUp(join(root, "store"), join(root, ".backup"))).toMatchObject({ runs: 3 });
  const store = await openStore(join(root, "store"));
  onTestFinished(() => store.close());
  const { runs } = store;
  const listed = (await runs.list({ limit: 10 }, null)).runs.map((entry) => runEntrySchema.parse(entry));
  const [waiting, climb, sweep] = listed;

  const { origin } = (await runs.find(sweep.id))!.spec;
  expect(sweep).toMatchObject({ config: origin.name, branch: null, labels: {}, status: "complete" });
  expect(origin.root.split("/")).toContain(sweep.name);
  const { variants } = JSON.parse(readFileSync(join(root, "farm-sweep/summary.json"), "utf8"));
  expect(sweep.scores).toMatchObject(
    variants.map(({ name, pass_rate, interval_95 }) => ({ variant: name, score: pass_rate, interval_95 })),
  );
  expect(waiting).toMatchObject({ status: "running", scores: [] });

  const folders = await findRunFolders(root);
  expect(folders).toHaveLength(3);
  expect(folders.find(({ id }) => id === sweep.id)).toMatchObject({ command: "sweep", scores: sweep.scores });
  expect(folders.find(({ id }) => id === climb.id)?.scores).toMatchObject([{ score: climb.scores[0].score }]);
});
