import { execFileSync } from "node:child_process";
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { splitHistory } from "@evalfarm/decision";
import { hashOf } from "@evalfarm/workspace";
import { describe, expect, onTestFinished, test } from "vitest";
import { projectUnderUsr } from "./paths.ts";
import { type SubmissionFlags, prepareSubmission } from "./submission.ts";

type Files = Record<string, string>;

const range = (count: number) => Array.from({ length: count }, (_, index) => index);
const jsonl = (rows: object[]) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");
const eachIn = <Item>(items: Item[], file: (item: Item, index: number) => [string, string]) =>
  Object.fromEntries(items.map(file));

const FACTS = range(20).map((index) => ({
  input: `When is pump ${index} due for service?`,
  expected: `Every ${index + 2} weeks, in hall ${index * 3}`,
}));
const SPLIT_FACTS = FACTS.map((item, index) => ({ ...item, split: index < 12 ? "tuning" : "held_out" }));
const TABLE = FACTS.map(({ input, expected }) => `${expected}\t${input}\n`).join("");
const CORPUS = eachIn(FACTS, ({ expected }, index) => [
  `w/corpus/${index}.md`,
  `# Pump ${index}\n${expected}.`,
]);
const TOKEN = `sk-ant-api03-${"k9Z".repeat(12)}`;
const KEY = `-----BEGIN EC PRIVATE KEY-----\n${"MHcC".repeat(16)}\n-----END EC PRIVATE KEY-----\n`;

function project(cases: object[], files: Files, config = "") {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "exposure-")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const all = {
    "eval.toml": `workspace = "w"\ncases = "cases.jsonl"\nrun = ["sh", "app.sh"]\nallow = ["prompt.md"]\npropose = ["true"]\n${config}`,
    "cases.jsonl": jsonl(cases),
    "w/app.sh": "",
    "w/prompt.md": "",
    ...files,
  };
  for (const [name, text] of Object.entries(all)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
  const prepare =
    (kind: "sweep" | "climb") =>
    (flags: SubmissionFlags = {}) =>
      prepareSubmission(kind, join(root, "eval.toml"), flags);
  return { root, sweep: prepare("sweep"), climb: prepare("climb") };
}

describe("a sweep", () => {
  const sums = range(12).map((index) => ({
    input: `${index + 10}+${index + 31}`,
    expected: `${2 * index + 41}`,
  }));
  test.each<[string, object[], Files]>([
    ["in another layout", FACTS, { "w/old.tsv": TABLE }],
    ["that lacks some rows", FACTS, { "w/old.json": JSON.stringify(FACTS.slice(8), null, 2) }],
    [
      "with a file for each case",
      FACTS,
      eachIn(FACTS, (item, at) => [`w/old/${at}.json`, JSON.stringify(item)]),
    ],
    [
      "of short cases",
      sums,
      { "w/old.csv": sums.map(({ input, expected }) => `${input},${expected}\n`).join("") },
    ],
  ])("refuses a copy %s", async (_, cases, files) => {
    await expect(project(cases, files).sweep()).rejects.toThrow(/file old\S+ is a copy of the case file/);
  });

  const tickets = range(12).map((index) => {
    const expected = ["refund", "login"][index % 2];
    return { input: `Ticket ${index} is about a ${expected}`, expected };
  });
  test.each<[string, object[], Files]>([
    ["a corpus", FACTS, CORPUS],
    ["a few examples", FACTS, { "w/examples.json": JSON.stringify(FACTS.slice(0, 5)) }],
    ["a label list", tickets, { "w/labels.txt": "refund\nlogin\n" }],
    [
      "the inputs without their labels",
      tickets,
      { "w/inbox.txt": tickets.map(({ input }) => input).join("\n") },
    ],
  ])("runs with %s", async (_, cases, files) => {
    const { tree } = await project(cases, files).sweep();
    expect(tree.map(({ path }) => path)).toEqual(
      expect.arrayContaining(Object.keys(files).map((path) => path.slice(2))),
    );
  });

  test("refuses a workbook, whose cells are in runs and whose labels are stored once", async () => {
    const { root, sweep } = project(tickets, {});
    const cells = [...tickets.map(({ input }) => input), "refund", "login"];
    const xml = cells.map(
      (cell) => `<si><r><t>${cell.slice(0, 4)}</t></r><r><t>${cell.slice(4)}</t></r></si>`,
    );
    const zip =
      "import sys, zipfile; zipfile.ZipFile('w/book.xlsx', 'w', 8).writestr('xl/sharedStrings.xml', sys.argv[1])";
    execFileSync("python3", ["-c", zip, xml.join("")], { cwd: root });
    await expect(sweep()).rejects.toThrow("book.xlsx is a copy");
  });

  test("treats a damaged archive as an ordinary file", async () => {
    const { tree } = await project(FACTS, { "w/cut.zip": "PK\x03\x04 and no more" }).sweep();
    expect(tree).toHaveLength(3);
  });

  test("masks a copy in a mount, and says which large file it did not read to the end", async () => {
    const files = { "data/deep/export.tsv": TABLE, "data/cities.txt": "Lyon", "data/huge.bin": "" };
    const { root, sweep } = project(FACTS, files, 'sandbox.mounts = ["data"]');
    truncateSync(join(root, "data/huge.bin"), 2 ** 36);
    const { masks, notices } = (await sweep()).spec;
    expect(masks.filter((path) => path.includes("/data/"))).toEqual([join(root, "data/deep/export.tsv")]);
    expect(notices).toContainEqual(expect.stringContaining("1 file, such as data/huge.bin"));
  });

  test("leaves out credential files, unless the app needs them", async () => {
    const files = eachIn(
      [
        ".aws/config",
        "ci/.netrc",
        "tls/server.pem",
        "certs/fixture.pem",
        "node_modules/a/key.pem",
        "secrets.py",
      ],
      (path) => [`w/${path}`, KEY],
    );
    const { tree } = await project(FACTS, files, 'app_needs = ["certs"]').sweep();
    expect(tree.map(({ path }) => path).sort()).toEqual([
      "app.sh",
      "certs/fixture.pem",
      "node_modules/a/key.pem",
      "prompt.md",
      "secrets.py",
    ]);
  });

  test("keeps an .npmrc with no login, and a test's key unless git ignores it", async () => {
    const { spec } = await project(FACTS, {
      "w/.npmrc": "engine-strict=true\n//npm.internal/:_authToken=${NPM_TOKEN}\n",
      "w/web/.npmrc": "//npm.internal/:_authToken=abc\n",
      "w/.gitignore": "live.pem\n",
      "w/tests/fixture.pem": KEY,
      "w/tests/live.pem": KEY,
    }).sweep();
    expect(spec.choices?.credential_files.sort()).toEqual(["tests/live.pem", "web/.npmrc"]);
  });

  test("leaves credential files out of the cases', the grader's and the image's folders", async () => {
    const files = {
      ...eachIn(["f/id_rsa", "f/kept.pem", "g/id_rsa", "i/id_rsa", "i/build.pem"], (path) => [path, KEY]),
      "i/Dockerfile": "FROM scratch\nCOPY build.pem /\nCOPY . /app\n",
    };
    const config = `app_needs = ["f/kept.pem"]\nsandbox.dockerfile = "i/Dockerfile"\ngrader = { dir = "g", command = ["true"] }`;
    const cases = FACTS.map((item) => ({ ...item, files: "f" }));
    const { spec } = await project(cases, files, config).sweep();
    expect(spec.notices).toContainEqual(
      expect.stringContaining("credentials: f/id_rsa, g/id_rsa, i/id_rsa."),
    );
    expect(Object.keys(spec.choices?.unfiltered_trees ?? {})).toContain(spec.sandbox.build?.context);
  });

  test("refuses a copy among a case's files, but not a folder that holds its own case", async () => {
    const cases = FACTS.map((item, index) => ({ ...item, files: `f/${index}` }));
    const own = eachIn(FACTS, (item, index) => [`f/${index}/task.json`, JSON.stringify(item)]);
    expect((await project(cases, own).sweep()).cases).toHaveLength(20);
    await expect(project(cases, { ...own, "f/3/all.tsv": TABLE }).sweep()).rejects.toThrow(
      "f/3/all.tsv is among a case's files",
    );
  });

  test("allows a table of answers in a module that the app imports, but not in other code", async () => {
    const table = `TABLE = ${JSON.stringify(FACTS)}`;
    const files = { "w/app.sh": "python3 -c 'import bot'", "w/bot.py": "from lib.pumps import TABLE" };
    expect((await project(FACTS, { ...files, "w/lib/pumps.py": table }).sweep()).tree).toHaveLength(4);
    await expect(project(FACTS, { ...files, "w/make_cases.py": table }).sweep()).rejects.toThrow("is a copy");
  });
});

describe("a climb", () => {
  test("gives a corpus to the app alone", async () => {
    const { spec, tree } = await project(SPLIT_FACTS, CORPUS).climb();
    expect(tree).toHaveLength(22);
    expect(spec.withheld?.workspace.sort()).toEqual(range(8).map((index) => `corpus/${index + 12}.md`));
  });

  test("allows documents that quote the questions only if they are hidden or needed", async () => {
    const faq = eachIn(FACTS, ({ input, expected }, index) => [`w/faq/${index}.md`, `${input}\n${expected}`]);
    await expect(project(SPLIT_FACTS, faq).climb()).rejects.toThrow(/holds the input text.*app_needs = /);
    expect((await project(SPLIT_FACTS, faq, 'hide = ["faq"]').climb()).tree).toHaveLength(22);
    expect((await project(SPLIT_FACTS, faq, 'app_needs = ["faq"]').climb()).spec.withheld?.workspace).toEqual(
      ["faq"],
    );
  });

  test("refuses a table of unseen cases, though it is hidden", async () => {
    const files = { "w/two.json": JSON.stringify(FACTS.slice(-2)) };
    await expect(project(SPLIT_FACTS, files, 'hide = ["two.json"]').climb()).rejects.toThrow(
      "two.json holds",
    );
  });

  test("allows a prompt that lists a label whose only case is held out", async () => {
    const labels = [
      ...range(12).map((index) => ["card_arrival", "exchange_rate"][index % 2]),
      "terminate_account",
    ];
    const cases = labels.map((expected, index) => ({
      input: `Message number ${index}`,
      expected,
      split: index < 8 ? "tuning" : "held_out",
    }));
    const { spec } = await project(cases, { "w/prompt.md": [...new Set(labels)].join("\n") }).climb();
    expect(spec.withheld?.workspace).toEqual([]);
  });

  test("puts the cases that the prompt uses as examples in tuning", async () => {
    const drawn = (await project(FACTS, {}).climb()).cases ?? [];
    const examples = drawn.filter(({ split }) => split === "held_out").slice(0, 3);
    const prompt = examples.map(({ input, expected }) => JSON.stringify([input, expected])).join("\n");
    const { cases } = await project(FACTS, { "w/prompt.md": prompt }).climb();
    const moved = cases?.filter(({ split }, index) => split !== drawn[index]?.split);
    expect(moved).toEqual(examples.map((item) => ({ ...item, split: "tuning" })));
  });

  test("puts the cases of a file of examples in tuning, and still holds enough out", async () => {
    const { cases } = await project(FACTS, { "w/shots.json": JSON.stringify(FACTS.slice(0, 9)) }).climb();
    expect(cases?.slice(0, 9).map(({ split }) => split)).toEqual(range(9).map(() => "tuning"));
    expect(cases?.filter(({ split }) => split === "held_out").length).toBeGreaterThanOrEqual(6);
  });

  test.each([
    ["tuning once its edit is in the workspace", "edited", "tuning"],
    ["held out while the workspace is as it was", "", "held_out"],
  ])(
    "keeps a case that an earlier proposer read, and that a new split holds out, %s",
    async (_, now, side) => {
      const { root, climb } = project(SPLIT_FACTS, { "runs/first/handover.json": "" });
      const { cases, tree } = await climb();
      const original = tree.filter(({ path }) => path === "prompt.md");
      const handover = {
        schema_version: "evalfarm.handover.v1",
        splits: splitHistory([], cases ?? []),
        history: [],
        sealed_tests: 0,
        original,
        kept: original.map((file) => ({ ...file, hash: hashOf("edited") })),
      };
      writeFileSync(join(root, "runs/first/handover.json"), JSON.stringify(handover));
      writeFileSync(
        join(root, "cases.jsonl"),
        jsonl(SPLIT_FACTS.with(0, { ...FACTS[0]!, split: "held_out" })),
      );
      writeFileSync(join(root, "w/prompt.md"), now);
      expect((await climb({ output: join(root, "runs/second") })).cases?.[0]?.split).toBe(side);
    },
  );

  test("withholds what git ignores and what holds a credential, but not packages or a build", async () => {
    const files = {
      ".git/HEAD": "",
      ".gitignore": "*.local\nnode_modules\ndist/\n",
      "w/.gitignore": "private/\n!shared.local\n",
      "w/mine.local": "",
      "w/shared.local": "",
      "w/private/a": "",
      "w/node_modules/a/index.js": "",
      "w/dist/app.js": "",
      "w/dist/client.js": `const key = "${TOKEN}"`,
    };
    const { spec, tree } = await project(SPLIT_FACTS, files).climb();
    expect(tree).toHaveLength(9);
    expect(spec.withheld?.workspace.sort()).toEqual(["dist/client.js", "mine.local", "private"]);
  });

  test.each([
    ["/w\n*.local\n", ["mine.local"]],
    ["w/**\n", []],
  ])("in a workspace that git ignores as a whole by %j, withholds %j", async (rules, withheld) => {
    const { spec } = await project(SPLIT_FACTS, {
      ".git/HEAD": "",
      ".gitignore": rules,
      "w/mine.local": "",
    }).climb();
    expect(spec.withheld?.workspace).toEqual(withheld);
  });

  test("gives a git-ignored proposer the code beside its script, and no other file there", async () => {
    const files = eachIn(["propose.py", "helper.py", "login.cfg"], (name) => [`w/tools/${name}`, ""]);
    const { root, climb } = project(SPLIT_FACTS, {
      ...files,
      "w/.gitignore": "tools\nmine.py",
      "w/mine.py": "",
    });
    const config = join(root, "eval.toml");
    writeFileSync(config, readFileSync(config, "utf8").replace('"true"', '"python3", "tools/propose.py"'));
    expect((await climb()).spec.withheld?.workspace.sort()).toEqual(["mine.py", "tools/login.cfg"]);
  });

  test("denies the proposer a mounted table that is too large to search", async () => {
    const { root, climb } = project(
      SPLIT_FACTS,
      { "data/all.csv": "", "data/a.csv": "" },
      'sandbox.mounts = ["data"]',
    );
    // A damaged gzip header ends the read at once, which keeps this quick.
    writeFileSync(join(root, "data/all.csv"), Buffer.from("1f8b08", "hex"));
    truncateSync(join(root, "data/all.csv"), 2 ** 36);
    expect((await climb()).spec.withheld?.masks).toEqual([join(root, "data/all.csv")]);
  });

  test("withholds settings with a password, though a glob allows edits to them", async () => {
    const files = { "w/db.yml": "password: hunter-two\n", "w/style.yml": "tone: kind\n" };
    const { root, climb } = project(SPLIT_FACTS, files);
    const config = join(root, "eval.toml");
    writeFileSync(config, readFileSync(config, "utf8").replace('"prompt.md"', '"*"'));
    expect((await climb()).spec.withheld?.workspace).toEqual(["db.yml"]);
  });

  test("refuses a token in the file that it is to edit", async () => {
    await expect(project(SPLIT_FACTS, { "w/prompt.md": TOKEN }).climb()).rejects.toThrow(
      "prompt.md holds a key",
    );
  });

  test("masks a mounted corpus for the proposer alone, by its folder where the files are many", async () => {
    const files = eachIn(range(150), (index) => [`data/docs/${index}.txt`, FACTS[19]!.expected]);
    const { root, climb } = project(SPLIT_FACTS, files, 'sandbox.mounts = ["data"]');
    const { masks, withheld } = (await climb()).spec;
    expect(masks.filter((path) => path.includes("/data"))).toEqual([]);
    expect(withheld?.masks).toEqual([join(root, "data/docs")]);
  });

  test("on a farm, denies the proposer an app's mount that cannot be searched", async () => {
    const { climb } = project(SPLIT_FACTS, {}, 'sandbox.mounts = ["/on/the/workers"]');
    expect((await climb({ farm: "http://localhost" })).spec.withheld?.masks).toEqual(["/on/the/workers"]);
  });
});

test.each([
  ["/usr/src/app/evals", ["/usr/src"]],
  ["/usr/local/src/app", ["/usr/local/src"]],
  ["/usr/app/evals", ["/usr/app"]],
  ["/usr/local/share/bot/evals", ["/usr/local/share/bot"]],
  ["/usr/lib/python3/dist-packages/absent/evals", []],
  ["/usr/local", []],
  ["/home/me/app", []],
])("the host image hides the project of %s as %j", (path, masks) => {
  expect(projectUnderUsr(path)).toEqual(masks);
});
