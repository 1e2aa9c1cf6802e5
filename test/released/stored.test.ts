import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { evalfarm, verify } from "../support/cli.ts";
import { evalFolder } from "../support/eval-folder.ts";
import { HOST_WORKER, sharedFarm } from "../support/shared-farm.ts";

const archives = readdirSync(import.meta.dirname).filter((name) => name.endsWith(".tar.gz"));

test("scripts/record-release.sh has recorded this version", () => {
  expect(archives).toContain(`${manifest.version}.tar.gz`);
});

describe.each(archives)("what %s stored", (archive) => {
  function unpacked() {
    const folder = evalFolder();
    execFileSync("tar", ["--extract", "--file", join(import.meta.dirname, archive)], { cwd: folder.root });
    return folder;
  }

  test("its folders verify, and one that was changed does not", async () => {
    const folder = unpacked();
    for (const name of ["sweep", "farm-sweep", "farm-climb", "diff", "health", "review"]) {
      expect(await verify(folder, name), name).toMatchObject({ code: 0 });
    }
    folder.replace("sweep/attempts.jsonl", '"failed"', '"passed"');
    expect((await verify(folder, "sweep")).code).toBe(2);
  });

  test("the commands that read folders accept them", async () => {
    const folder = unpacked();
    const printed = async (line: string) => {
      const { code, stdout, stderr } = await evalfarm(line.split(" "), { cwd: folder.root });
      expect(code, stderr).toBe(0);
      return stdout;
    };
    const [{ case_id, output }] = folder.rows("sweep/attempts.jsonl");
    expect(JSON.parse(await printed(`trace sweep ${case_id} --json`))).toMatchObject({ case_id, output });
    expect(JSON.parse(await printed("diff sweep#small sweep#large --json"))).toMatchObject({
      comparison: { delta: expect.closeTo(folder.json("sweep/summary.json").comparisons[0].delta, 10) },
    });
    const judging = folder.json("judging/judging.json");
    // This finding was reworded after 0.1.0.
    judging.findings[0].message =
      "scripted is biased: it chose A in 9 of 9 decided pairs, though each result was A equally often. Its preference says nothing. Fix its prompt, or use another judge.";
    expect(JSON.parse(await printed("judge-score packet verdicts.json --json"))).toMatchObject(judging);
    await printed("export farm-climb --csv climb.csv");
    expect(folder.read("climb.csv")).toContain(folder.rows("farm-climb/attempts.jsonl").at(-1).case_id);
  });

  test("its store serves its runs unchanged to its token, and continues the run that was waiting", async () => {
    const folder = unpacked();
    const farm = await sharedFarm();
    await farm.restartCoordinator("SIGTERM", folder.path("store"));
    const token = folder.read("token.txt").trim();
    const runs = (...args: string[]) => farm.command(folder, ["runs", ...args], token);

    const [waiting, climb, sweep] = JSON.parse((await runs("list", "--json")).stdout).runs;
    for (const [{ id }, name] of [
      [climb, "farm-climb"],
      [sweep, "farm-sweep"],
    ]) {
      expect(await runs("fetch", id, "--output", `again/${name}`)).toMatchObject({ code: 0 });
      expect((await verify(folder, `again/${name}`)).code).toBe(0);
      expect(folder.rows(`again/${name}/attempts.jsonl`)).toMatchObject(
        folder.rows(`${name}/attempts.jsonl`),
      );
    }
    expect(folder.rows("again/farm-sweep/calls.jsonl")).toMatchObject(folder.rows("farm-sweep/calls.jsonl"));

    await farm.addWorker(...HOST_WORKER);
    expect((await runs("watch", waiting.id)).code).toBe(0);
    await runs("fetch", waiting.id, "--output", "again/sweep");
    const statuses = (name: string) => folder.rows(`${name}/attempts.jsonl`).map(({ status }) => status);
    expect(statuses("again/sweep")).toEqual(statuses("sweep"));
  });
});
