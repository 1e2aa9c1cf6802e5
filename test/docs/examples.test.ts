import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { parse, stringify } from "smol-toml";
import { expect, test } from "vitest";
import { mockModel } from "../../examples/mock-provider/mock-model.ts";
import { type Block, MANUAL, isRun, readPage } from "../../scripts/docs/pages.ts";
import { RUN_FILES } from "../../scripts/docs/run-files.ts";
import { BASH_FUNCTION_ENV, evalfarmInBash } from "../support/bash-function.ts";
import { openPage, rowsOf, textOf } from "../support/browser.ts";
import { CHECKOUT, NOTHING_LEFT, launch } from "../support/cli.ts";
import { type EvalFolder, evalFolder } from "../support/eval-folder.ts";
import { mockProvider } from "../support/provider.ts";
import { ADMIN_TOKEN, HOST_WORKER, sharedFarm } from "../support/shared-farm.ts";

const TUTORIAL = "docs/tutorial.md";
const FARM_GUIDE = "docs/guides/run-a-farm.md";

// The real `npm run mock` would rebuild the CLI under other tests.
// The guides assume a key, and the tutorial's `npx evalfarm` must work without one.
const PRELUDE = `
npx() { ANTHROPIC_API_KEY= OPENAI_API_KEY= "$@"; }
npm() { [[ "$1 $2 $3" == "run mock --" ]] && evalfarm "\${@:4}"; }
`;

function writeBlock(folder: EvalFolder, path: string, { language, text }: Block) {
  const isEdit = language === "toml" && existsSync(folder.path(path));
  folder.write(path, isEdit ? stringify({ ...parse(folder.read(path)), ...parse(text) }) : text);
}

/** Follows a page from top to bottom, as a reader would. */
async function follow(path: string, env: Record<string, string> = {}) {
  const [provider, folder] = [await mockProvider(mockModel), evalFolder()];
  cpSync(join(CHECKOUT, "examples"), folder.path("examples"), { recursive: true });
  const command = await evalfarmInBash();
  let printed = "";
  for (const block of readPage(path).blocks) {
    const file = block.flags.find((flag) => flag.startsWith("file="));
    if (file) writeBlock(folder, file.slice("file=".length), block);
    if (block.flags.includes("output")) expect(printed).toContain(block.text);
    if (!isRun(block)) continue;

    const script = block.text.replaceAll(
      /^(.*) # exits with (\d+)$/gm,
      "code=0; $1 || code=$?; ((code == $2))",
    );
    const shell = launch([], {
      through: ["bash", "-eo", "pipefail", "-c", command + PRELUDE + script],
      cwd: folder.root,
      // With no engine, the default driver is bubblewrap, which is many times faster.
      env: {
        ...BASH_FUNCTION_ENV,
        ...provider.env,
        DOCKER_HOST: `unix://${folder.path("no-engine.sock")}`,
        ...env,
      },
    });
    const { code, stdout, stderr } = await shell.ended;
    expect(code, `${block.text}\n${stdout}${stderr}`).toBe(0);
    expect(shell.leftovers()).toEqual(NOTHING_LEFT);
    printed = stdout;
  }
  return folder;
}

test.each(
  MANUAL.filter((path) => ![TUTORIAL, FARM_GUIDE].includes(path) && readPage(path).blocks.some(isRun)),
)("the commands of %s run, and print what it shows", async (path) => {
  await follow(path);
});

test("the guarded climb's report names the guardrail that rolled an edit back", async () => {
  const folder = await follow("examples/guarded-climb/README.md");
  const { page } = await openPage(folder.path("runs/guarded-climb/out/index.html"));
  await textOf(rowsOf(page, "Guardrails of step 2").first()).toMatch(/^check no_email ✗ breached/);
});

test("the farm guide's commands run on a shared farm", async () => {
  const farm = await sharedFarm();
  await farm.addWorker(...HOST_WORKER);
  const folder = await follow(FARM_GUIDE, { EVALFARM_URL: farm.url, EVALFARM_TOKEN: ADMIN_TOKEN });
  expect(folder.json("runs/shared/summary.json").status).toBe("complete");
});

test("the tutorial climbs to a merge, and writes the fields that the manual lists", async () => {
  const folder = await follow(TUTORIAL);
  expect(folder.json("runs/tuned/hillclimb.json").final.sealed).toMatchObject({
    cases: 24,
    pass_rate: 1,
    baseline: { pass_rate: 0.625 },
  });

  const { prose } = readPage("docs/formats.md");
  for (const [name, { shape }] of Object.entries(RUN_FILES)) {
    const path = `runs/${name === "summary.json" ? "baseline" : "tuned"}/${name}`;
    const written = Object.keys(name.endsWith(".jsonl") ? folder.rows(path)[0] : folder.json(path));
    const missing = Object.entries(shape).filter(
      ([key, field]) => !written.includes(key) && !field.safeParse(undefined).success,
    );
    const undocumented = written.filter((key) => !(key in shape) && !prose.includes(`\`${key}\``));
    expect({ name, missing: missing.map(([key]) => key), undocumented }).toEqual({
      name,
      missing: [],
      undocumented: [],
    });
  }
});
