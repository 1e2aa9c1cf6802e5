import type { Duplex } from "node:stream";
import type { Session } from "@evalfarm/gateway";
import {
  type FetchRecord,
  type JobOf,
  type Task,
  type TaskNetwork,
  environmentsOf,
} from "@evalfarm/protocol";
import type { TaskCommand, TaskEnvironmentSpec } from "@evalfarm/sandbox";
import { unavailable } from "../images.ts";
import type { JobContext } from "../jobs/command.ts";
import { CallFault, type Metering, meteringOf } from "../jobs/metering.ts";
import { serviceNamesOf, withoutProxyFor } from "./sidecars.ts";

/** A provider has hung once it has sent nothing for this long. */
const MAX_SILENCE_MS = 10 * 60_000;

type Party = "agent" | "verifier";

/**
 * A trial's way out of its environment. The agent and the verifier take turns, each with a session of its own, so that
 * what the agent left running gets only the verifier's access, and the agent's limits hold over all its steps.
 */
export class TrialGateway {
  readonly #job: JobOf<"task">;
  readonly #context: JobContext;
  readonly #sessions: Record<Party, Session>;
  readonly #connections = new Set<Duplex>();
  /** The names of the task's services, which are not reached through the proxy. */
  readonly #localNames: string[];
  #party: Party = "agent";

  constructor(job: JobOf<"task">, task: Task, context: JobContext) {
    const { kind, key, sandbox, limits } = job;
    const caller = { key, execution: context.execution };
    this.#job = job;
    this.#localNames = serviceNamesOf(task);
    this.#context = context;
    this.#sessions = {
      agent: context.gateway.open(
        sandbox.upstreams,
        { by: "app", limits, job: { kind, ...caller } },
        MAX_SILENCE_MS,
      ),
      verifier: context.gateway.open(
        sandbox.upstreams,
        { by: "grader", job: { kind: "verifier", ...caller } },
        MAX_SILENCE_MS,
      ),
    };
  }

  /** Aborts with the job, or once a provider's fault has made the trial worthless. */
  get signal(): AbortSignal {
    const { agent, verifier } = this.#sessions;
    return AbortSignal.any([this.#context.signal, agent.fatalFaultSignal, verifier.fatalFaultSignal]);
  }

  /** Undefined if no part of the task can reach anything, which saves starting a relay. */
  linkFor(task: Task): TaskEnvironmentSpec["gateway"] {
    const phases = [
      ...environmentsOf(task),
      ...task.steps.flatMap(({ agent, verifier }) => [agent, verifier]),
    ];
    const accesses = phases.map(({ network }) => this.#accessFor(network));
    try {
      for (const access of accesses) this.#context.gateway.checkAccess(access);
    } catch (error) {
      unavailable(error);
    }
    const reachesNothing = accesses.every(({ packages, hosts }) => packages.length + hosts.length === 0);
    if (reachesNothing && this.#job.sandbox.upstreams.length === 0) return undefined;
    return {
      accept: (connection) => {
        this.#connections.add(connection);
        connection.once("close", () => this.#connections.delete(connection));
        this.#sessions[this.#party].accept(connection);
      },
    };
  }

  fetchesOf(party: Party): readonly FetchRecord[] {
    return this.#sessions[party].fetches;
  }

  /** Starts a party's turn, and returns what its commands need. */
  turnOf(party: Party, network: TaskNetwork): Pick<TaskCommand, "env" | "waitedMs" | "overLimit"> {
    if (party !== this.#party) for (const connection of this.#connections) connection.destroy();
    this.#party = party;
    const session = this.#sessions[party];
    const access = this.#accessFor(network);
    const fetching = session.allow({ phase: party, ...access });
    const mayFetch = access.packages.length > 0 || access.hosts.length > 0;
    return {
      env: { ...session.variables, ...(mayFetch && withoutProxyFor(this.#localNames, fetching)) },
      waitedMs: () => session.waitedMs(),
      overLimit: session.overLimit,
    };
  }

  /**
   * @param wasKilled whether the agent was stopped, so that it did not give up on its open calls by itself.
   * @throws CallFault if a provider or a registry failed, so that the trial does not count.
   */
  async close(wasKilled: boolean): Promise<Record<Party, Metering>> {
    const { blobs, waits, signal } = this.#context;
    const { agent, verifier } = this.#sessions;
    if (signal.aborted) for (const session of [agent, verifier]) session.skipHangDetection();
    await Promise.all([agent.close(wasKilled), verifier.close()]);
    signal.throwIfAborted();
    const metering = {
      agent: await meteringOf(agent, blobs, waits),
      verifier: await meteringOf(verifier, blobs, waits),
    };
    if (agent.fault) throw new CallFault(agent.fault, metering.agent.log);
    if (verifier.fault) throw new CallFault(verifier.fault, metering.verifier.log);
    return metering;
  }

  #accessFor(network: TaskNetwork): Omit<Parameters<Session["allow"]>[0], "phase"> {
    const { packages = [], hosts = [] } = this.#job.sandbox;
    return network === "public" ? { packages, hosts } : { packages: [], hosts: network };
  }
}
