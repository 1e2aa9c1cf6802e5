// Loads the bundled command with a V8 code cache, which saves a quarter of a short run's time. Node 20 has no compile
// cache, and the packages that add one miss the functions that V8 compiles on their first call, which are most.
import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { cachedDataVersionTag, setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
import { crc32 } from "node:zlib";

export const BUNDLE = join(import.meta.dirname, "../../../dist/evalfarm.js");

/** A longer run writes the cache at this age, since V8 later discards the code of its start. */
const WRITE_AFTER_MS = 10_000;

/** Null without a home, and under `sudo` with another user's, whose files root must neither run nor make. */
function cacheFileOf(command) {
  const { XDG_CACHE_HOME } = process.env;
  try {
    if (statSync(XDG_CACHE_HOME || homedir()).uid !== process.geteuid()) return null;
    return join(XDG_CACHE_HOME || join(homedir(), ".cache"), "evalfarm", `${command}.v8`);
  } catch {
    return null;
  }
}

/** V8 checks only the length of the source, and crashes on a damaged or half-written cache. */
function checksumOf(code, buildId) {
  return crc32(code, crc32(`${buildId} ${process.version} ${process.arch}`));
}

function readCache(file, buildId) {
  try {
    const saved = readFileSync(file);
    return saved.readUInt32LE() === checksumOf(saved.subarray(8), buildId) ? saved.subarray(8) : undefined;
  } catch {
    return undefined;
  }
}

function writeCache(file, buildId, script) {
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    // Eight bytes, since V8 copies code that is not aligned.
    const [header, code] = [Buffer.alloc(8), script.createCachedData()];
    header.writeUInt32LE(checksumOf(code, buildId));
    writeFileSync(file, Buffer.concat([header, code]));
  } catch {
    // Without a writable home, each start compiles.
  }
}

/** A cache fits only the V8 flags that it was made under. Some runs change one, and the next starts with its default. */
function whenWarm(write) {
  const defaultFlags = cachedDataVersionTag();
  const atExit = (code) => {
    setFlagsFromString("--heap-growing-percent=0");
    if (code < 2) write();
  };
  process.on("exit", atExit);
  setTimeout(() => {
    process.off("exit", atExit);
    if (cachedDataVersionTag() === defaultFlags) write();
  }, WRITE_AFTER_MS).unref();
}

/** Returns the exports of apps/cli/src/main.ts. Each command has a cache of its own, from its first real use. */
export function load(args) {
  const command = /^[a-z][a-z-]*$/.test(args[0] ?? "") ? args[0] : "help";
  const source = readFileSync(BUNDLE);
  const buildId = source.toString("latin1", 0, source.indexOf("\n"));
  const file = cacheFileOf(command);
  const cachedData = file ? readCache(file, buildId) : undefined;
  const script = new Script(source.toString("latin1"), { filename: BUNDLE, cachedData });
  const isTypical = command === "help" || !args.some((arg) => ["-h", "--help", "--dry-run"].includes(arg));
  if (file && isTypical && script.cachedDataRejected !== false) {
    whenWarm(() => writeCache(file, buildId, script));
  }
  const module = { exports: {} };
  script.runInThisContext()(
    module,
    createRequire(BUNDLE),
    BUNDLE,
    dirname(BUNDLE),
    pathToFileURL(BUNDLE).href,
  );
  return module.exports;
}
