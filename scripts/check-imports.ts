import { readFileSync, readdirSync } from "node:fs";
import { importCycles } from "./import-cycles.ts";
import { duplicateTypeNames, importProblems, specifiersIn } from "./import-rules.ts";

const workspaces = ["packages", "apps"].flatMap((group) =>
  readdirSync(group).map((name) => `${group}/${name}`),
);

const sources = new Map<string, string>();
const problems: string[] = [];
for (const workspace of workspaces) {
  const manifest = JSON.parse(readFileSync(`${workspace}/package.json`, "utf8")) as { dependencies?: object };
  for (const path of readdirSync(`${workspace}/src`, { recursive: true, encoding: "utf8" })) {
    if (!/\.tsx?$/.test(path) || /\.test(-support)?\.tsx?$/.test(path)) continue;
    const file = `${workspace}/src/${path}`;
    const source = readFileSync(file, "utf8");
    sources.set(file, source);
    problems.push(...importProblems(file, source, Object.keys(manifest.dependencies ?? {})));
  }
}
problems.push(
  ...importCycles(new Map([...sources].map(([file, source]) => [file, specifiersIn(source)]))),
  ...duplicateTypeNames(sources),
);

console.log(problems.join("\n") || `The imports of ${workspaces.length} workspaces follow the rules.`);
process.exitCode = problems.length === 0 ? 0 : 1;
