import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { WorkerClient } from "@evalfarm/client";
import { Gateway, type Upstreams } from "@evalfarm/gateway";
import {
  type Held,
  type Ledger,
  NO_RESOURCES,
  type Orders,
  type Resources,
  type Return,
  type Ticket,
  type WorkerReport,
  needsSchema,
  jobIdOf,
} from "@evalfarm/protocol";
import { UserError, messageOf } from "@evalfarm/util";
import { type Consumer, consumeJobs } from "@evalfarm/queue";
import type { Sandbox } from "@evalfarm/sandbox";
import type { Logger } from "pino";
import { BlobCache } from "./blob-cache.ts";
import { BuiltImages } from "./built-images.ts";
import { Fitness, type Means, findLack } from "./fitness.ts";
import { Link } from "./link.ts";
import { MachineHealth } from "./machine-health.ts";
import { WorkerMetrics } from "./metrics.ts";
import { Outbox } from "./outbox.ts";
import type { Policy } from "./policy.ts";
import { tryJob } from "./try-job.ts";
import { type Turn, Turns } from "./turns.ts";

/** At a shutdown, for the calls that it cuts short to reach the ledger. */
const LAST_WORDS_MS = 3000;

export interface WorkerOptions {
  farm: { address: string; token: string };
  /** The coordinator's own, where that is in this process. Otherwise it is reached through the API. */
  ledger?: Ledger;
  redis: string;
  /** Stays the caller's to close. */
  sandbox: Sandbox;
  policy: Policy;
  upstreams: Upstreams;
  capacity: Resources;
  /** How many jobs run at once where they mostly wait on a model. */
  mostJobs: number;
  /** For the blobs that this worker fetches. */
  cache: { folder: string; bytes: number };
  /** A shared farm's worker waits out its outages. A private one has a user who wants to hear of them. */
  isShared: boolean;
  logger: Logger;
}

interface InHand extends Held {
  killer: AbortController;
  turn: Turn;
  done?: Promise<void>;
}

/** Runs the jobs that the coordinator gives it, and keeps it told of what it holds and can take. */
export class Worker {
  readonly metrics = new WorkerMetrics();
  readonly #id = randomUUID();
  readonly #name = `${hostname()}:${process.pid}`;
  readonly #logger: Logger;
  readonly #client: WorkerClient;
  readonly #means: Means;
  readonly #cache: BlobCache;
  readonly #fitness: Fitness;
  readonly #health: MachineHealth | null;
  readonly #link: Link;
  readonly #turns: Turns;
  readonly #outbox: Outbox;
  readonly #mostJobs: number;
  readonly #isShared: boolean;
  readonly #inHand = new Map<string, InHand>();
  /** The latest ticket for each job in hand. */
  readonly #byJob = new Map<string, InHand>();
  readonly #returns = new Set<Return>();
  #cancelled: readonly string[] = [];
  #mayPrepare = false;
  #consumer: Consumer | undefined;
  #leaving: "draining" | "gone" | undefined;

  private constructor({
    farm,
    ledger,
    sandbox,
    policy,
    upstreams,
    capacity,
    mostJobs,
    cache,
    isShared,
    logger,
  }: WorkerOptions) {
    this.#logger = logger;
    // A finished attempt may have cost money, so its result waits for as long as the coordinator is away.
    this.#client = new WorkerClient({ ...farm, patienceMs: isShared ? Infinity : 0 });
    this.#outbox = new Outbox(this.#client);
    this.#turns = new Turns(capacity);
    this.#mostJobs = mostJobs;
    this.#isShared = isShared;
    const images = new BuiltImages(
      sandbox,
      (run) => this.#client.blobsOf(run),
      isShared ? cache.folder : null,
    );
    this.#means = {
      sandbox,
      policy,
      capacity,
      images,
      gateway: new Gateway(upstreams, ledger ?? this.#client),
    };
    this.#cache = new BlobCache(cache.folder, cache.bytes);
    this.#fitness = new Fitness(this.#means, () => this.#link.notify());
    this.#health = isShared ? new MachineHealth(sandbox, (trouble) => this.#noteTrouble(trouble)) : null;
    this.#link = new Link(
      this.#client,
      this.#id,
      {
        report: () => this.#report(),
        reported: ({ returns }) => returns.forEach((told) => this.#returns.delete(told)),
        obey: (orders) => this.#obey(orders),
      },
      logger,
    );
  }

  /** It gets no jobs until it has joined. */
  static async start(options: WorkerOptions): Promise<Worker> {
    const worker = new Worker(options);
    const { redis, logger } = options;
    try {
      worker.#consumer = await consumeJobs({
        redis,
        worker: worker.#id,
        logger,
        receive: (ticket) => worker.#take(ticket),
      });
      return worker;
    } catch (error) {
      await worker.close();
      throw error;
    }
  }

  /** Resolves once the coordinator has taken this worker on. On a shared farm, that may start later. */
  join(): Promise<void> {
    return this.#link.open(this.#isShared);
  }

  /** Aborted once the coordinator refuses this worker, as when its token is revoked. */
  get refused(): AbortSignal {
    return this.#link.refused;
  }

  get reserved(): Resources {
    return this.#turns.reserved;
  }

  /** "ready", or why not. */
  get readiness(): string {
    return this.#leaving ?? this.#trouble ?? (this.#link.isUp ? "ready" : "the coordinator is not reachable");
  }

  get #trouble(): string | null {
    return this.#health?.trouble ?? (this.#consumer?.connected ? null : "Redis is not reachable");
  }

  /** Takes no more jobs, and resolves when those that have begun are delivered. */
  async drain(): Promise<void> {
    this.#leaving ??= "draining";
    this.#dropWaiting();
    this.#link.notify();
    await Promise.all([...this.#inHand.values()].flatMap(({ done }) => done ?? []));
  }

  /** Kills the running sandboxes and gives their jobs back. */
  async close(): Promise<void> {
    const drained = this.drain();
    for (const { killer } of this.#inHand.values()) killer.abort();
    const lastWords = sleep(LAST_WORDS_MS, null, { ref: false });
    await Promise.race([drained, lastWords]);
    this.#leaving = "gone";
    this.#health?.close();
    const parted = this.#link.close();
    await Promise.race([parted, sleep(LAST_WORDS_MS, null, { ref: false })]);
    await Promise.all([
      drained,
      parted,
      this.#consumer?.close(),
      this.#means.gateway.close(),
      this.#client.close(),
    ]);
  }

  #report(): WorkerReport {
    return {
      name: this.#name,
      driver: this.#means.sandbox.driver,
      state: this.#leaving ?? (this.#trouble ? "unready" : "ready"),
      capacity: this.#means.capacity,
      most_jobs: this.#mostJobs,
      ahead: Math.ceil(this.#means.capacity.slots / 2),
      holding: [...this.#inHand.values()].map(({ ticket, kind, key, reserve }) => ({
        ticket,
        kind,
        key,
        reserve,
      })),
      returns: [...this.#returns],
      lacks: this.#fitness.lacks(),
    };
  }

  #dropWaiting(): void {
    for (const { turn, killer } of this.#inHand.values()) if (turn.begunAt === null) killer.abort();
  }

  #obey({ cancel, may_prepare, lanes }: Orders): void {
    this.#mayPrepare = may_prepare;
    if (!may_prepare) this.#dropWaiting();
    this.#cancelled = cancel;
    for (const ticket of cancel) this.#inHand.get(ticket)?.killer.abort();
    this.#fitness.follow(lanes);
  }

  #noteTrouble(trouble: string | null): void {
    if (trouble) this.#logger.warn({ reason: trouble }, "taking no jobs");
    else this.#logger.info("taking jobs again");
    // What it seemed to lack meanwhile may have been the trouble's doing.
    if (!trouble) this.#fitness.forget();
    this.#link.notify();
  }

  #take(ticket: Ticket): void {
    const {
      id,
      reserve,
      job: { kind, key },
    } = ticket;
    if (this.#inHand.has(id)) return;
    const jobId = jobIdOf(ticket.job);
    // Redis may yet deliver a ticket that the coordinator gave up on, beside the one that replaced it.
    const twin = this.#byJob.get(jobId);
    if (
      (twin && this.#inHand.has(twin.ticket) && !twin.killer.signal.aborted) ||
      this.#leaving ||
      this.#cancelled.includes(id) ||
      !(this.#mayPrepare || this.#turns.hasRoomFor(reserve))
    ) {
      return this.#giveBack(ticket, "returned");
    }
    const killer = new AbortController();
    const turn = this.#turns.take(reserve, killer.signal);
    const held: InHand = { ticket: id, kind, key, reserve, killer, turn };
    this.#inHand.set(id, held);
    this.#byJob.set(jobId, held);
    held.done = this.#run(ticket, held)
      .catch((error: unknown) => {
        this.#logger.warn({ kind, ...key, reason: messageOf(error) }, "could not deliver a result");
        this.#giveBack(ticket, "returned");
      })
      .finally(() => {
        this.#inHand.delete(id);
        if (this.#byJob.get(jobId) === held) this.#byJob.delete(jobId);
      });
  }

  async #run(ticket: Ticket, held: InHand): Promise<void> {
    const {
      kind,
      key,
      turn,
      killer: { signal },
    } = held;
    const blobs = this.#cache.of(this.#client.blobsOf(key.run));
    const waits = { model_ms: 0, limiter_ms: 0 };
    const tools = { blobs, metrics: this.metrics, execution: ticket.id, signal, turn, waits, ...this.#means };
    const outcome = await tryJob(ticket, tools, (error) => this.#isOwnFault(error, ticket)).finally(() =>
      this.#turns.end(turn),
    );
    // The coordinator may fill the slot before its answer to the result has come back.
    held.reserve = NO_RESOURCES;
    if ("message" in outcome && !signal.aborted) {
      const event = outcome.kind === "error" ? "job ended in error" : "job failed";
      this.#logger.warn({ kind, ...key, reason: outcome.message }, event);
    }
    if (outcome.kind === "fault" || outcome.kind === "returned") return this.#giveBack(ticket, outcome.kind);

    const execution = { id: ticket.id, duration_ms: Math.round(turn.elapsedMs), ...waits };
    const accepted = await this.#outbox.deliver({
      kind,
      key,
      worker: this.#name,
      execution,
      result: outcome,
    });
    this.metrics.jobs.inc({ kind, outcome: outcome.kind === "error" ? "fault" : "finished" });
    this.#logger.debug({ kind, ...key, accepted }, "result delivered");
  }

  async #isOwnFault(error: unknown, { job }: Ticket): Promise<boolean> {
    if (!this.#health) return false;
    if (await this.#health.explains(error)) return true;
    const needs = needsSchema.safeParse({ ...job, run: job.key.run }).data;
    if (!(error instanceof UserError) || !needs || (await findLack(needs, this.#means)) === null) {
      return false;
    }
    this.#fitness.forget();
    return true;
  }

  #giveBack({ id, job }: Ticket, cause: Return["cause"]): void {
    this.metrics.jobs.inc({ kind: job.kind, outcome: cause });
    this.#inHand.delete(id);
    this.#returns.add({ ticket: id, cause });
    this.#link.notify();
  }
}
