import { randomUUID } from "node:crypto";
import { UserError } from "@evalfarm/util";
import pg from "pg";

/** After a failover, the old server may just fall silent, which TCP takes a quarter of an hour to report. */
const REPLY_TIMEOUT_MS = 15_000;

/** Transient SQLSTATEs: a lost connection, a restart or failover, too little memory or too many connections, and a deadlock. */
const TRANSIENT = /^(?:08...|57P0.|25P03|25006|53[23]00|40...)$/;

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
  /** Each doubles the timeout, so that a statement that is only slow does finish. */
  #timeoutsInARow = 0;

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
    const ending = {
      text: END_EARLIER_SESSIONS,
      values: [this.#config.application_name],
      query_timeout: REPLY_TIMEOUT_MS,
    };
    await client.query(ending);
    return (this.#client = client);
  }

  /** One call at a time. Gives each query's result or error, but throws an error that is transient. */
  async send(queries: readonly pg.QueryConfig[]): Promise<(pg.QueryResult | Error)[]> {
    const client = this.#client ?? (await this.connect());
    // A millisecond for each query lets a large transaction finish.
    const timer = setTimeout(
      () => {
        this.#timeoutsInARow += 1;
        this.#onSilence();
      },
      REPLY_TIMEOUT_MS * 2 ** this.#timeoutsInARow + queries.length,
    );
    try {
      const { stream } = client.connection;
      stream.cork();
      const replies = queries.map((query) => client.query(query).catch((error: Error) => error));
      stream.uncork();
      const outcomes = await Promise.all(replies);
      const failure = outcomes.filter((outcome) => outcome instanceof Error).find(isTransient);
      if (!failure) {
        this.#timeoutsInARow = 0;
        return outcomes;
      }
      this.#client = undefined;
      stream.destroy();
      throw failure;
    } finally {
      clearTimeout(timer);
    }
  }
}
