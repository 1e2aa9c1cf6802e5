import { type ChildProcess, execFile, spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chownSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort } from "../../bench/free-port.ts";
import { until } from "./until.ts";

/** Where Debian and Ubuntu keep each version's programs. */
const VERSIONS = "/usr/lib/postgresql";
/** Postgres refuses to run as root. */
const NOBODY = 65_534;

export interface Postgres {
  /** Creates an empty database, and gives its URL. */
  createDatabase(options?: string): Promise<string>;
  /** Signals all of the server's processes. */
  signal(signal: NodeJS.Signals): void;
  /** Ends it as a crash would. */
  kill(): Promise<void>;
  /** Starts it again on the same data and port. */
  start(): Promise<void>;
  close(): Promise<void>;
}

/** A real server on loopback. Unless `isDurable`, it never waits for the disk, which only a power cut would show. */
export async function startPostgres({ isDurable = false } = {}): Promise<Postgres> {
  const [version = ""] = readdirSync(VERSIONS).toSorted((a, b) => Number(b) - Number(a));
  const program = (name: string): string => join(VERSIONS, version, "bin", name);
  const [folder, port, password] = [mkdtempSync(join(tmpdir(), "postgres-")), await freePort(), randomUUID()];
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};
  if (user.uid) chownSync(folder, NOBODY, NOBODY);
  const options = { cwd: folder, env: { LC_ALL: "C.UTF-8" }, ...user };
  const urlOf = (database: string): string => `postgres://farm:${password}@127.0.0.1:${port}/${database}`;
  const psql = (sql: string): Promise<unknown> =>
    promisify(execFile)(program("psql"), ["-Xc", sql, urlOf("postgres")]);

  writeFileSync(join(folder, "password"), password);
  const initial = ["-D", "data", "-U", "farm", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"];
  await promisify(execFile)(program("initdb"), initial, options);
  const settings = ["-D", "data", "-h", "127.0.0.1", "-p", `${port}`, "-k", "", "-c", `fsync=${isDurable}`];
  let server: ChildProcess | undefined;
  let databases = 0;

  const self: Postgres = {
    async createDatabase(more = "") {
      const name = `farm${(databases += 1)}`;
      await psql(`CREATE DATABASE ${name} ${more}`);
      return urlOf(name);
    },
    signal(signal) {
      if (!server?.pid) return;
      // Each backend leads a process group of its own.
      const children =
        readFileSync(`/proc/${server.pid}/task/${server.pid}/children`, "utf8").match(/\d+/g) ?? [];
      spawnSync("sh", ["-c", `kill -s ${signal.slice(3)} "$@"`, "sh", `${server.pid}`, ...children]);
    },
    async kill() {
      const ended = server && once(server, "exit");
      self.signal("SIGKILL");
      await ended;
    },
    start: () =>
      until(async () => {
        // It exits at once while a killed backend still has the old shared memory.
        server ??= spawn(program("postgres"), settings, { ...options, stdio: "ignore" }).once(
          "exit",
          () => (server = undefined),
        );
        await psql("SELECT");
      }),
    async close() {
      const ended = server && once(server, "exit");
      self.signal("SIGCONT");
      // Unlike a kill, an immediate shutdown frees its shared memory.
      server?.kill("SIGQUIT");
      await ended;
      rmSync(folder, { recursive: true });
    },
  };
  await self.start();
  return self;
}
