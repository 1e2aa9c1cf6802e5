import { setMaxListeners } from "node:events";
import { Socket } from "node:net";
import { ApiRefusal } from "@evalfarm/protocol";
import { Batcher, UserError, codeOf, messageOf } from "@evalfarm/util";
import pRetry from "p-retry";
import pg from "pg";
import type { Logger } from "pino";
import type { Database, OpenMode, Statement } from "./database.ts";
import { MIGRATIONS } from "./migrations.ts";
import { Pipeline, isTransient } from "./postgres-pipeline.ts";
import { numberParameters, prepareSchema } from "./postgres-schema.ts";

const READ_CONNECTIONS = 10;
const CONNECT_TIMEOUT_MS = 10_000;
const LOOKUPS_AT_ONCE = 500;
/** Ends the transaction of a coordinator that was paused halfway through one, so that its lease can be revoked. */
const IDLE_TRANSACTION_MS = 5000;

const DIVISION_BY_ZERO = "22012";

/** Fails unless the lease exists, and keeps it from being revoked until the transaction ends. */
const HOLD_LEASE =
  "SELECT 1 / count(*) FROM (SELECT FROM coordinators WHERE token = ? FOR KEY SHARE) AS held";

const NUMERIC_TYPES: ReadonlySet<number> = new Set([pg.types.builtins.INT8, pg.types.builtins.NUMERIC]);
const types: pg.CustomTypesConfig = {
  getTypeParser: (type, format) =>
    NUMERIC_TYPES.has(type) ? Number : (pg.types.getTypeParser(type, format) as unknown),
};

function ignore(): void {}

/** A store in Postgres, which several coordinators may share. It waits out an outage, however long. */
export class PostgresDatabase implements Database {
  readonly dialect = "postgres";
  format = 0;
  readonly sharing: Database["sharing"] = {
    fence: (token, onRevoked) => (this.#fence = { token, onRevoked }),
    reserve: () => (this.#reserved ??= new PostgresDatabase(this.#url, this.#logger)),
  };
  readonly #url: string;
  readonly #logger: Logger | undefined;
  readonly #readers: pg.Pool;
  readonly #sockets = new Set<Socket>();
  readonly #texts = new Map<string, string>();
  readonly #closed = new AbortController();
  /** Transactions that wait for the writer are committed together, since a commit costs more than its statements. */
  readonly #commits = new Batcher((waiting: (readonly Statement[])[]) => this.#commitTogether(waiting));
  readonly #writer: Pipeline;
  /** A run that starts looks up thousands of jobs, which in the pool would hold up every request. */
  readonly #lookups: Batcher<pg.QueryConfig, pg.QueryResult | Error>;
  #fence: { token: number; onRevoked(): void } | undefined;
  #reserved: PostgresDatabase | undefined;
  #isDown = false;

  private constructor(url: string, logger?: Logger) {
    this.#url = url;
    this.#logger = logger;
    const config: pg.ClientConfig = {
      connectionString: url,
      fallback_application_name: "evalfarm",
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      keepAlive: true,
      keepAliveInitialDelayMillis: CONNECT_TIMEOUT_MS,
      idle_in_transaction_session_timeout: IDLE_TRANSACTION_MS,
      types,
      stream: () => {
        const socket: Socket = new Socket().once("close", () => this.#sockets.delete(socket));
        this.#sockets.add(socket);
        return socket;
      },
    };
    setMaxListeners(0, this.#closed.signal);
    // A broken connection also fails its query, or is replaced while idle.
    this.#readers = new pg.Pool({ ...config, max: READ_CONNECTIONS }).on("error", ignore);
    this.#writer = new Pipeline(config, () => this.#disconnect());
    const lookups = new Pipeline(config, () => this.#disconnect());
    this.#lookups = new Batcher((queries) => this.#patiently(() => lookups.send(queries)), LOOKUPS_AT_ONCE);
  }

  /** Fails at once if Postgres is down. */
  static async open(url: string, mode: OpenMode, logger?: Logger): Promise<PostgresDatabase> {
    const db = new PostgresDatabase(url, logger);
    // The URL may hold a password.
    const { host, pathname } = URL.parse(url) ?? { host: "that --store names", pathname: "" };
    const name = host + pathname;
    try {
      db.format = await prepareSchema(await db.#writer.connect(), name, mode, MIGRATIONS);
      return db;
    } catch (error) {
      await db.close();
      if (error instanceof UserError) throw error;
      throw new UserError(
        `Cannot use the database ${name} (${messageOf(error) || String(codeOf(error))}). Check that Postgres runs, and that the database exists and is the farm's alone. Percent-encode any /, # or ? in a password, or set PGPASSWORD.`,
      );
    }
  }

  async row<Row>(query: Statement): Promise<Row | undefined> {
    if (!query.isLookup) return (await this.rows<Row>(query))[0];
    const outcome = await this.#lookups.add(this.#translate(query));
    if (outcome instanceof Error) throw outcome;
    return outcome.rows[0] as Row | undefined;
  }

  async rows<Row>(query: Statement): Promise<Row[]> {
    return (await this.#patiently(() => this.#readers.query(this.#translate(query)))).rows as Row[];
  }

  async commit(statements: readonly Statement[]): Promise<number[]> {
    const outcome = statements.length === 0 ? [] : await this.#commits.add(statements);
    if (outcome instanceof Error) throw outcome;
    return outcome;
  }

  /** Does not wait for the server, which may be down. */
  async close(): Promise<void> {
    this.#closed.abort(new ApiRefusal(503, "The coordinator is stopping."));
    this.#disconnect();
    this.#readers.end().catch(ignore);
    await this.#reserved?.close();
  }

  #translate({ name, text, values = [] }: Statement): pg.QueryConfig {
    const numbered = this.#texts.get(text) ?? numberParameters(text);
    if (name) this.#texts.set(text, numbered);
    // Postgres's text cannot hold a NUL. JSON escapes it, so this changes only such things as a model's name.
    const storable = values.map((value) =>
      typeof value === "string" ? value.replaceAll("\0", "\ufffd") : value,
    );
    return { name, text: numbered, values: storable };
  }

  async #patiently<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#closed.signal.throwIfAborted();
    try {
      return await work();
    } catch (error) {
      if (!isTransient(error)) throw error;
      this.#closed.signal.throwIfAborted();
      if (!this.#isDown) this.#logger?.warn({ reason: messageOf(error) }, "Postgres is not reachable");
      this.#isDown = true;
    }
    const shouldRetry = ({ error }: { error: unknown }): boolean => isTransient(error);
    const options = { retries: Infinity, minTimeout: 100, maxTimeout: 1000, signal: this.#closed.signal };
    return pRetry(work, { ...options, shouldRetry }).finally(() => (this.#isDown = false));
  }

  async #commitTogether(transactions: (readonly Statement[])[]): Promise<(number[] | Error)[]> {
    try {
      const changed = await this.#patiently(() => this.#transact(transactions.flat()));
      let end = 0;
      return transactions.map(({ length }) => changed.slice(end, (end += length)));
    } catch (error) {
      if (transactions.length === 1 || error instanceof UserError) {
        return transactions.map(() => error as Error);
      }
      // One of them failed, and must not take the others with it.
      const outcomes: (number[] | Error)[] = [];
      for (const transaction of transactions) outcomes.push(...(await this.#commitTogether([transaction])));
      return outcomes;
    }
  }

  /** Sends the whole transaction at once. After a statement that fails, Postgres takes COMMIT for ROLLBACK. */
  async #transact(statements: Statement[]): Promise<number[]> {
    const fence = this.#fence ? [{ name: "hold_lease", text: HOLD_LEASE, values: [this.#fence.token] }] : [];
    const opening = [{ text: "BEGIN" }, ...fence];
    const outcomes = await this.#writer.send(
      [...opening, ...statements, { text: "COMMIT" }].map((each) => this.#translate(each)),
    );
    const changed = outcomes.map((outcome) =>
      outcome instanceof Error ? this.#fail(outcome) : (outcome.rowCount ?? 0),
    );
    return changed.slice(opening.length, -1);
  }

  #fail(error: Error): never {
    if (!this.#fence || codeOf(error) !== DIVISION_BY_ZERO) throw error;
    this.#fence.onRevoked();
    throw new ApiRefusal(503, "The coordinator has lost its lease.");
  }

  #disconnect(): void {
    for (const socket of this.#sockets) socket.destroy();
  }
}
