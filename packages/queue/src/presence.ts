import {
  HEARTBEAT_INTERVAL_MS,
  type LedRun,
  type WorkerHeartbeat,
  coordinatorHeartbeatSchema,
  workerHeartbeatSchema,
} from "@evalfarm/protocol";
import { parseJson } from "@evalfarm/util";
import type { Redis } from "ioredis";
import type { Logger } from "pino";
import * as z from "zod";

/** Counted in our own timer's ticks and not by the clock, so that a process that was paused loses no peer. */
const MAX_MISSED_HEARTBEATS = 15;

/** A message with neither heartbeat says that its sender has left. */
const messageSchema = z.object({
  from: z.string(),
  worker: workerHeartbeatSchema.optional(),
  coordinator: coordinatorHeartbeatSchema.optional(),
});

export interface FleetMember {
  id: string;
  role: "worker" | "coordinator";
  heartbeat(): WorkerHeartbeat | LedRun[];
  /** Called after each peer's heartbeat or departure. */
  onChange(): void;
}

/**
 * Tells a process who else is in the farm. Each publishes its whole state every second, on a change, and to a newcomer.
 * Coordinators hear everyone, and workers hear the coordinators.
 */
export class Presence {
  readonly workers = new Map<string, WorkerHeartbeat>();
  readonly coordinators = new Map<string, LedRun[]>();
  readonly #redis: Redis;
  readonly #subscriber: Redis;
  readonly #member: FleetMember;
  readonly #logger: Logger;
  readonly #missed = new Map<string, number>();
  readonly #timer = setInterval(() => this.#tick(), HEARTBEAT_INTERVAL_MS);
  #prefix: string | undefined;
  #isPublishDue = false;
  #hasLeft = false;

  constructor(redis: Redis, member: FleetMember, logger: Logger) {
    this.#redis = redis;
    this.#member = member;
    this.#logger = logger;
    this.#subscriber = redis.duplicate({ lazyConnect: false });
    this.#subscriber.on("error", (err) => logger.debug({ err }, "subscriber error"));
    this.#subscriber.on("message", (_channel: string, text: string) => this.#onMessage(text));
  }

  get connected(): boolean {
    return !this.#hasLeft && this.#redis.status === "ready" && this.#subscriber.status === "ready";
  }

  /** The runs that other coordinators lead. */
  get runs(): LedRun[] {
    return [...this.coordinators.values()].flat();
  }

  /** May be called again, as when the coordinator has come back with another store. */
  async join(farm: string): Promise<void> {
    // Channels, unlike keys, are shared by a server's databases.
    const prefix = `evalfarm:${farm}:${this.#redis.options.db}`;
    if (prefix === this.#prefix || this.#hasLeft) return;
    const heard = this.#member.role === "worker" ? ["coordinator"] : ["coordinator", "worker"];
    const channelsOf = (name: string): string[] => heard.map((role) => `${name}:${role}`);
    const earlier = this.#prefix;
    this.#prefix = prefix;
    if (earlier) await this.#subscriber.unsubscribe(...channelsOf(earlier));
    await this.#subscriber.subscribe(...channelsOf(prefix));
    this.publish();
  }

  publish(): void {
    this.#isPublishDue = false;
    if (this.connected) void this.#send({ [this.#member.role]: this.#member.heartbeat() });
  }

  publishSoon(): void {
    if (!this.#isPublishDue) setImmediate(() => this.#isPublishDue && this.publish());
    this.#isPublishDue = true;
  }

  /** Resolves when the others have been told. */
  async leave(): Promise<void> {
    clearInterval(this.#timer);
    const told = this.connected && this.#send({});
    this.#hasLeft = true;
    this.#subscriber.disconnect();
    await told;
  }

  async #send(heartbeat: object): Promise<void> {
    if (!this.#prefix) return;
    const { id: from, role } = this.#member;
    await this.#redis
      .publish(`${this.#prefix}:${role}`, JSON.stringify({ from, ...heartbeat }))
      .catch((err: unknown) => this.#logger.debug({ err }, "could not publish a heartbeat"));
  }

  #onMessage(text: string): void {
    const { from, worker, coordinator } = messageSchema.safeParse(parseJson(text)).data ?? {};
    if (!from || from === this.#member.id) return;
    if (!worker && !coordinator) return this.#remove(from, "worker left");
    if (!this.#missed.has(from)) {
      if (worker) this.#logger.info({ worker: worker.name, driver: worker.driver }, "worker joined");
      this.publishSoon();
    }
    this.#missed.set(from, 0);
    if (worker) this.workers.set(from, worker);
    if (coordinator) this.coordinators.set(from, coordinator);
    this.#member.onChange();
  }

  #tick(): void {
    if (!this.connected) return;
    for (const [id, missed] of this.#missed) {
      if (missed < MAX_MISSED_HEARTBEATS) this.#missed.set(id, missed + 1);
      else this.#remove(id, "worker lost");
    }
    this.publish();
  }

  #remove(id: string, event: string): void {
    const worker = this.workers.get(id);
    if (worker) this.#logger.info({ worker: worker.name, jobs: worker.started.length }, event);
    for (const peers of [this.#missed, this.workers, this.coordinators]) peers.delete(id);
    this.#member.onChange();
  }
}
