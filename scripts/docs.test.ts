import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { readCases, readConfig, readJudgeConfig, readOperatorConfig } from "@evalfarm/formats";
import { manifestSchema, splitFileSchema } from "@evalfarm/protocol";
import type { Command } from "commander";
import { parse, stringify } from "smol-toml";
import { expect, onTestFinished, test, vi } from "vitest";
import { buildProgram } from "../apps/cli/src/program.ts";
import * as library from "../apps/library/src/index.ts";
import { type Block, MANUAL, ROOT, markdownIn, readPage } from "./docs/pages.ts";
import { referencePages } from "./docs/reference.ts";

const read = (path: string) => readFileSync(join(ROOT, path), "utf8");
const TRACKED = execFileSync("git", ["ls-files", "--cached", "--others", "--exclude-standard"], {
  cwd: ROOT,
  encoding: "utf8",
})
  .split("\n")
  .filter((path) => path && existsSync(join(ROOT, path)));
const PAGES = TRACKED.filter((path) => /^(docs\/.*|[^/]*|examples\/[^/]*\/README)\.md$/.test(path));

const inlineCode = (path: string) =>
  [...readPage(path).prose.matchAll(/`([^`]+)`/g)].map(([, code]) => code!);
const blocksIn = (language: string) =>
  PAGES.flatMap((path) =>
    readPage(path)
      .blocks.filter((block) => block.language === language)
      .map((block, index) => [path, index + 1, block] as const),
  );

function tempFile(name: string, text: string) {
  const folder = mkdtempSync(join(tmpdir(), "evalfarm-docs-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

test("the reference is up to date with the schemas and the commands' help", async () => {
  const pages = await referencePages();
  expect(markdownIn("docs/reference")).toEqual(pages.map(([path]) => path).toSorted());
  for (const [path, text] of pages) expect(read(path), `${path} is stale: run \`npm run docs\``).toBe(text);
});

test("the hand-written manual has at most 14,000 words", () => {
  expect(MANUAL.flatMap((path) => read(path).match(/\S+/g)).length).toBeLessThanOrEqual(14_000);
});

/** Whether a file exists and, if `target` has an anchor, has that heading as GitHub names it. */
function resolves(target: string) {
  const [path, anchor] = target.split("#") as [string, string?];
  if (!existsSync(join(ROOT, path))) return false;
  const slug = (heading: string) =>
    heading
      .toLowerCase()
      .replaceAll(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  return (
    !anchor || [...readPage(path).prose.matchAll(/^#+ (.*)$/gm)].some(([, title]) => slug(title!) === anchor)
  );
}

const linksIn = (path: string) =>
  [...readPage(path).prose.matchAll(/\]\((?!https?:)([^)]+)\)/g)].map(([, link]) =>
    link!.startsWith("#") ? path + link : join(dirname(path), link!),
  );

test("every link leads to a file and a heading that exist", () => {
  expect(
    PAGES.flatMap((path) =>
      linksIn(path)
        .filter((link) => !resolves(link))
        .map((link) => `${path}: ${link}`),
    ),
  ).toEqual([]);
});

test("the README links to every page of the manual", () => {
  expect(["README.md", ...linksIn("README.md")]).toEqual(expect.arrayContaining(MANUAL));
});

test("every page that code, configs and messages cite exists", () => {
  // Tests make up workspaces that have a docs folder of their own.
  const files = TRACKED.filter((path) => !/\.test\.ts$|\.(png|gz)$|^test\/(tools|sandbox)\//.test(path));
  const cited = files.flatMap((path) =>
    [...read(path).matchAll(/(?<![\w/])docs\/[\w/-]+\.\w+(#[\w-]+)?/g)].map(([target]) => ({ path, target })),
  );
  expect(cited).toContainEqual({ path: "compose.yaml", target: "docs/guides/run-a-farm.md" });
  expect(cited.filter(({ target }) => !resolves(target))).toEqual([]);
});

test("every repository path and npm script that the pages name exists", () => {
  const paths = [...MANUAL, "ARCHITECTURE.md"]
    .flatMap(inlineCode)
    .filter((code) => /^(apps|packages|examples|scripts|test|k8s|docker|monitoring)\/\S*$/.test(code));
  expect(paths.filter((path) => !resolves(path))).toEqual([]);

  const { scripts } = JSON.parse(read("package.json"));
  const named = PAGES.flatMap((path) =>
    [...read(path).matchAll(/npm run ([\w:]+)/g)].map(([, name]) => name!),
  );
  expect(named.filter((name) => !(name in scripts))).toEqual([]);
});

test("each figure in the README is on the page that gives its method", () => {
  const lines = read("README.md").split("## Figures")[1]!.split("##")[0]!.trim().split("\n");
  for (const line of lines) {
    const page = read(/\((docs\/[^#)]+)/.exec(line)![1]!);
    for (const figure of line.match(/[\d.]+[%×]/g)!) expect(page).toContain(` ${figure} `);
  }
});

/** The arguments of each evalfarm command in a script. `-n evalfarm` is a Kubernetes namespace. */
function commandsIn(script: string) {
  const found = script
    .replaceAll(/(^| )# .*/gm, "")
    .matchAll(/(?:(?<![\w/]|-n )evalfarm|npm run mock --) ([^\n&>)]+)/g);
  return [...found].map(([, args]) =>
    args!
      .trim()
      .split(/ +/)
      .map((word) => word.replaceAll(/["']/g, "")),
  );
}

const leavesOf = (command: Command): Command[] =>
  command.commands.length === 0 ? [command] : command.commands.flatMap(leavesOf);

test("the CLI accepts every command in a shell block", () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  // Pages export these once, and some commands require them.
  for (const name of ["URL", "REDIS_URL", "STORE", "BLOBS"]) vi.stubEnv(`EVALFARM_${name}`, "unused");
  const commands = blocksIn("sh").flatMap(([, , block]) => commandsIn(block.text));
  expect(commands).toContainEqual(["restore", "/data/backup", "--store", "/data/store"]);
  for (const args of commands) {
    const program = buildProgram();
    const action = vi.fn<() => void>();
    for (const command of leavesOf(program)) command.action(action);
    expect(() => program.parse(args, { from: "user" }), args.join(" ")).not.toThrow();
    expect(action).toHaveBeenCalledOnce();
  }
});

test("a command that is named in a sentence exists, with its flags", () => {
  const program = buildProgram();
  const unknown = PAGES.flatMap(inlineCode).flatMap((code) => {
    const words = code.replace(/^(npx )?evalfarm |^npm run mock -- /, "").split(" ");
    let command = program;
    for (const word of words.slice(0, 2)) {
      const child = command.commands.find((candidate) => candidate.name() === word);
      if (!child) break;
      command = child;
    }
    if (command === program) return /^(npx )?evalfarm [a-z]/.test(code) ? [code] : [];
    const flags = words.filter((word) => word.startsWith("--"));
    return flags.every((flag) => command.options.some((option) => option.long === flag)) ? [] : [code];
  });
  expect(unknown).toEqual([]);
});

/** Most blocks are excerpts, so this adds the keys that a whole config must have. */
function readAnyConfig({ text }: Block) {
  const keys = parse(text);
  if (keys.upstreams || keys.ceilings || keys.registries || keys.worker) {
    return readOperatorConfig(tempFile("operator.toml", text));
  }
  if (keys.model) return readJudgeConfig(tempFile("judge.toml", text));
  const required = keys.evaluate || keys.tasks ? {} : { run: ["app"], cases: "cases.csv" };
  return readConfig(tempFile("eval.toml", stringify({ ...required, ...keys })));
}

test.each(blocksIn("toml"))("%s: config %i is valid", async (_path, _index, block) => {
  await expect(readAnyConfig(block)).resolves.toBeDefined();
});

test.each(blocksIn("jsonl"))("%s: case file %i is valid", async (_path, _index, { text }) => {
  const cases = await readCases(tempFile("cases.jsonl", text), {});
  expect(cases).toHaveLength(text.trim().split("\n").length);
});

test.each(blocksIn("json").filter(([, , block]) => !block.flags.includes("docker")))(
  "%s: split file or manifest %i is valid",
  (_path, _index, { text }) => {
    expect(splitFileSchema.or(manifestSchema).safeParse(JSON.parse(text)).error).toBeUndefined();
  },
);

test.each(blocksIn("js"))("%s: program %i uses only what the library exports", (_path, _index, { text }) => {
  const imported = /import \{ (.*) \} from "evalfarm"/.exec(text)![1]!.split(", ");
  expect(Object.keys(library)).toEqual(expect.arrayContaining(imported));
  const client = library.connect({ url: "http://farm.example", token: "unused" });
  for (const [, method] of text.matchAll(/farm\.(\w+)\(/g)) expect(client).toHaveProperty(method!);
});
