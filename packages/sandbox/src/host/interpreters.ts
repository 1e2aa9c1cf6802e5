import { execFile } from "node:child_process";
import { existsSync, realpathSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { codeOf } from "@evalfarm/util";
import { isWithin } from "../paths.ts";
import { which } from "../which.ts";

export interface Interpreter {
  path: string;
  version: string;
  /** The files and folders that it is installed in. Some may not exist. */
  parts: string[];
}

interface Report {
  path: string;
  version: string;
  prefixes: string[];
  libraries: string[];
}

// Each prints a report's fields between NULs, with two prefixes. Importing `json` would take Python half as long again.
const PYTHON_REPORT = `
import os, sys, sysconfig
shared = os.path.join(*(sysconfig.get_config_var(name) or "" for name in ("LIBDIR", "INSTSONAME")))
fields = [sys.executable, sys.version.split()[0], sys.prefix, sys.base_prefix, os.path.join(sys.prefix, "pyvenv.cfg")]
fields += [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
fields += [shared] * os.path.isfile(shared)
os.write(1, os.fsencode(chr(0).join(["", *fields, ""])))`;

const NODE_REPORT = '["", process.execPath, process.versions.node, ""].join(String.fromCharCode(0))';

/** Only these parts of a prefix are mounted: after `python -m venv .`, the prefix is the user's project. */
const PREFIX_PARTS = ["bin", "lib", "lib64", "include", "share", "ssl"];

/** What is on PATH may be a shim, so each interpreter is asked where it lives. */
export async function findInterpreters(): Promise<Record<"python" | "node", Interpreter | null>> {
  const [python, node] = await Promise.all([
    queryInterpreter("python3", ["-I", "-c", PYTHON_REPORT]),
    queryNode(),
  ]);
  return { python: python && interpreterOf(python), node: node && interpreterOf(node) };
}

/** Usually it is the one that runs this process, and need not be started. */
async function queryNode(): Promise<Report | null> {
  const onPath = which("node", process.env.PATH ?? "");
  const report =
    onPath && realpathSync(onPath) === process.execPath
      ? { path: process.execPath, version: process.versions.node, libraries: [] }
      : await queryInterpreter("node", ["-p", NODE_REPORT]);
  if (!report) return null;
  const prefix = resolve(report.path, "../..");
  // A lone `node` in some folder of programs has no prefix of its own.
  return { ...report, prefixes: existsSync(join(prefix, "include/node")) ? [prefix] : [] };
}

async function queryInterpreter(program: string, args: string[]): Promise<Report | null> {
  const options = { env: { ...process.env, NODE_OPTIONS: "" }, timeout: 30_000 };
  const answer = await promisify(execFile)(program, args, options).catch((error: unknown) => {
    // A shim with no version behind it exits with a code.
    const code = codeOf(error);
    if (code === "ENOENT" || code === "EACCES" || typeof code === "number") return null;
    throw error;
  });
  // A shim may print more around the fields.
  const [path, version, ...folders] = answer?.stdout.split("\0").slice(1, -1) ?? [];
  if (!path?.startsWith("/") || !version) return null;
  return { path, version, prefixes: folders.slice(0, 2), libraries: folders.slice(2) };
}

function interpreterOf({ path, version, prefixes, libraries }: Report): Interpreter {
  const folders = prefixes
    .filter(isDedicatedPrefix)
    .flatMap((prefix) => PREFIX_PARTS.map((part) => join(prefix, part)));
  return { path, version, parts: [...folders, ...libraries, path] };
}

/** False for prefixes such as a home folder, whose `bin` and `share` contain much besides the interpreter. */
function isDedicatedPrefix(prefix: string): boolean {
  const isHome = isWithin(homedir(), prefix) || dirname(prefix) === "/home";
  return !isHome && !prefix.endsWith("/.local") && prefix !== tmpdir();
}
