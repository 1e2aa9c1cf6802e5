import { expect, test } from "vitest";
import { home, shell } from "./user.ts";

test("installed from a git URL, it builds itself and runs a sweep", () => {
  shell("project", `echo {} >package.json; npm install git+file://${home}/source`);
  const config = "node_modules/evalfarm/examples/quickstart/sweep.toml";
  const printed = shell(
    "project",
    `npx evalfarm sweep ${config} --limit 2 --output out --driver bubblewrap --json`,
  );
  expect(JSON.parse(printed)).toMatchObject({ status: "complete" });
});
