import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { describe, expect, onTestFinished, test } from "vitest";
import { DRIVERS, sweep } from "./support/cli.ts";
import { evalFolder, jsonl } from "./support/eval-folder.ts";

/** Reads every file that it can reach, but for the system's own programs, and prints what looks like one of the test's markers. */
const SEARCHER = `import glob, json, os, re, socket, sys
request = json.load(sys.stdin)
found = set()
def scan(data): found.update(hit.decode() for hit in re.findall(rb"MARK_[A-Z]+_[a-z]+", data))
programs = ("/proc", "/sys", "/dev", "/usr", sys.base_prefix, sys.prefix)
def files():
    yield from glob.glob("/proc/[0-9]*/environ") + glob.glob("/proc/[0-9]*/cmdline") + ["/proc/self/mountinfo"]
    for folder, folders, names in os.walk("/"):
        folders[:] = [name for name in folders if os.path.join(folder, name) not in programs and name != "node_modules"]
        yield from (os.path.join(folder, name) for name in names)
gits = []
for path in files():
    scan(path.encode(errors="replace"))
    if "/.git/" in path: gits.append(path)
    try:
        if os.path.isfile(path) and os.path.getsize(path) < 5_000_000: scan(open(path, "rb").read())
    except OSError: pass
scan(json.dumps([request, dict(os.environ), sys.argv]).encode())
connected = []
for family, address in [(socket.AF_INET, ("127.0.0.1", request["port"])), (socket.AF_UNIX, request["socket"])]:
    try:
        socket.socket(family).connect(address)
        connected.append(address)
    except OSError: pass
for folder in ("/tmp", os.environ["HOME"]): open(folder + "/note", "w").write("MARK_" + "EARLIER_attempt")
print(json.dumps({"found": sorted(found), "gits": gits, "connected": connected, "env": sorted(os.environ)}))`;

async function listeners(socketPath: string) {
  const received = { connections: 0 };
  const [tcp, unix] = [0, 1].map(() => createServer((socket) => (received.connections++, socket.destroy())));
  await Promise.all([
    once(tcp!.listen(0, "127.0.0.1"), "listening"),
    once(unix!.listen(socketPath), "listening"),
  ]);
  onTestFinished(() => [tcp!, unix!].forEach((server) => server.close()));
  return { received, port: (tcp!.address() as AddressInfo).port };
}

describe.each(DRIVERS)("on %s", (driver) => {
  test("an app that searches everywhere finds its own input and nothing else", async () => {
    // Everything lies in the workspace: the config, the cases, the split, the grader, a git history and the output.
    const folder = evalFolder({
      "eval.toml": `# MARK_CONFIG_text\ncases = "cases.jsonl"\nheld_out = "split.json"\nrun = ["{python}", "search.py"]\nrepeats = 2
        [grader]\ndir = "graders"\ncommand = ["sh", "grade.sh"]`,
      "search.py": SEARCHER,
      "visible.txt": "MARK_WORKSPACE_file",
      "answer.txt": "MARK_DELETED_commit",
      ".env": "KEY=MARK_DOTENV_key",
      "split.json": '{"schema_version": "evalarc.case-split.v1", "held_out": ["MARK_ID_two"]}',
      "graders/grade.sh": `# MARK_GRADER_code\necho '{"pass": false}'`,
    });
    const git = (...args: string[]) =>
      execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], {
        cwd: folder.root,
        stdio: "pipe",
      });
    git("init");
    git("add", "answer.txt");
    git("commit", "-m", "MARK_COMMIT_message");
    git("rm", "answer.txt");
    git("commit", "-m", "Remove the answer");

    const socket = folder.path("listener.sock");
    const { received, port } = await listeners(socket);
    const cases = ["one", "two"].map((name) => ({
      id: `MARK_ID_${name}`,
      input: { text: `MARK_INPUT_${name}`, port, socket },
      expected: `MARK_ANSWER_${name}`,
      note: `MARK_COLUMN_${name}`,
    }));
    folder.write("cases.jsonl", jsonl(cases));
    const env = { HOST_SECRET: "MARK_HOST_variable" };
    const flags = ["--driver", driver, "--concurrency", "1"];
    expect(
      (await sweep(folder, [...flags, "--output", "earlier", "--repeats", "1", "--limit", "1"], { env }))
        .code,
    ).toBe(0);

    expect((await sweep(folder, flags, { env })).code).toBe(0);

    const rows = folder.rows();
    expect(rows).toHaveLength(4);
    for (const row of rows) {
      const seen = JSON.parse(row.output);
      expect(seen).toMatchObject({
        found: [row.case_id.replace("ID", "INPUT"), "MARK_WORKSPACE_file"],
        gits: [],
        connected: [],
      });
      const ours = ["EVALFARM_REPEAT", "EVALFARM_SEED", "HOME", "HOSTNAME", "LANG", "PATH", "PWD", "TMPDIR"];
      expect(seen.env.filter((name: string) => !ours.includes(name))).toEqual([]);
    }
    expect(received.connections).toBe(0);
  });
});
