import { randomUUID } from "node:crypto";
import { UserError } from "@evalfarm/util";
import pg from "pg";

/** After a failover, the old server may just fall silent, which TCP takes a quarter of an hour to report. */
const REPLY_TIMEOUT_MS = 15_000;

/** SQLSTATEs that pass: a lost connection, a restart or failover, too many connections, and a deadlock. */
const TRANSIENT = /^(?:08...|57P0.|25P03|25006|53300|40...)$/;

const END_EARLIER_SESSIONS =
  "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1 AND pid != pg_backend_pid()";

export function isTransient(error: unknown): boolean {
  return error instanceof pg.DatabaseError ? TRANSIENT.test(error.code ?? "") : !(error instanceof UserError);
}

/** A connection that takes many quick queries in one round trip. It connects again after a failure. */
export class Pipeline {
  readonly #config: pg.ClientConfig;
  readonly #onSilence: () => void;
  #client: pg.Client | undefined;

  /** @param onSilence must destroy the connection's socket. */
  constructor(config: pg.ClientConfig, onSilence: () => void) {
    this.#config = { ...config, application_name: `evalfarm ${randomUUID()}`, pipeline: true };
    this.#onSilence = onSilence;
  }

  async connect(): Promise<pg.Client> {
    // A broken connection also fails its queries.
    const client = new pg.Client(this.#config).on("error", () => {});
    await client.connect();
    // A transaction that was given up on must not commit after those that follow it.
    await client.query(END_EARLIER_SESSIONS, [this.#config.application_name]);
    return (this.#client = client);
  }

  /** One call at a time. Gives each query's result or error, but throws an error that is transient. */
  async send(queries: readonly pg.QueryConfig[]): Promise<(pg.QueryResult | Error)[]> {
    // A millisecond for each query lets a large transaction finish.
    const timer = setTimeout(this.#onSilence, REPLY_TIMEOUT_MS + queries.length);
    try {
      const client = this.#client ?? (await this.connect());
      const { stream } = client.connection;
      stream.cork();
      const replies = queries.map((query) => client.query(query).catch((error: Error) => error));
      stream.uncork();
      const outcomes = await Promise.all(replies);
      const failure = outcomes.filter((outcome) => outcome instanceof Error).find(isTransient);
      if (!failure) return outcomes;
      this.#client = undefined;
      stream.destroy();
      throw failure;
    } finally {
      clearTimeout(timer);
    }
  }
}
