import { ApiRefusal, type Identity, type Role, type RunEntry, spansAllProjects } from "@evalfarm/protocol";
import { hashOf } from "@evalfarm/workspace";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { unknownRun } from "../run-manager.ts";
import type { Store } from "../store/store.ts";

/** Who may call a route, besides admins. A route that declares no access is for admins only. */
export interface RouteAccess {
  roles: readonly Role[] | "no token needed";
  /** Whether a member may call it only on a run that they submitted. */
  ownRunsOnly?: boolean;
}

declare module "fastify" {
  interface FastifyContextConfig {
    access?: RouteAccess;
  }
  interface FastifyRequest {
    caller: Identity;
    /** The run that the route's `:run` parameter names. */
    run: RunEntry;
    /** The token's hash, or the address of a client with no valid token. */
    rateLimitKey: string;
  }
}

export const ANYONE = { access: { roles: "no token needed" } } as const;
export const ANY_TOKEN = { access: { roles: ["member", "viewer", "worker"] } } as const;
export const READERS = { access: { roles: ["member", "viewer"] } } as const;
export const MEMBERS = { access: { roles: ["member"] } } as const;
export const RUN_OWNER = { access: { roles: ["member"], ownRunsOnly: true } } as const;
export const WORKERS = { access: { roles: ["worker"] } } as const;

/** Tokens passed to the coordinator at start-up, by role. They are never stored. */
export type GivenTokens = Partial<Record<"admin" | "worker", string>>;

/** The projects that a caller may see, or null for all. */
export function visibleProjects({ role, projects }: Identity): readonly string[] | null {
  return spansAllProjects(role) ? null : projects;
}

function canSee(caller: Identity, project: string): boolean {
  return visibleProjects(caller)?.includes(project) ?? true;
}

/** Returns a check that counts a request, and rejects if its client is over the limit. */
async function rateLimiter(
  api: FastifyInstance,
  max: number,
): Promise<(request: FastifyRequest) => Promise<void>> {
  await api.register(import("@fastify/rate-limit"), { global: false });
  const count = api.createRateLimit({
    max,
    timeWindow: 1000,
    keyGenerator: ({ rateLimitKey }) => rateLimitKey,
  });
  return async (request) => {
    const usage = await count(request);
    if (usage.isAllowed || !usage.isExceeded) return;
    throw new ApiRefusal(429, `That is over ${max} requests in a second. Slow down.`);
  };
}

/** Authenticates, rate-limits and authorises every request before its body is read. */
export class Gate {
  readonly #store: Store;
  readonly #given: ReadonlyMap<string, Identity>;
  readonly #perSecond: number;

  constructor(store: Store, given: GivenTokens, perSecond: number) {
    this.#store = store;
    this.#perSecond = perSecond;
    this.#given = new Map(
      (["admin", "worker"] as const).flatMap((role) =>
        given[role] ? [[hashOf(given[role]), { name: role, role, projects: [] }]] : [],
      ),
    );
  }

  get hasTokens(): boolean {
    return this.#given.size > 0 || this.#store.tokens.listTokens().some((token) => token.revoked_at === null);
  }

  async protect(api: FastifyInstance): Promise<void> {
    const limit = this.#perSecond < Infinity ? await rateLimiter(api, this.#perSecond) : null;
    api.addHook("onRequest", (request, _reply, done) => {
      const { roles = [] } = request.routeOptions.config.access ?? {};
      if (roles === "no token needed") return done();
      const hash = hashOf(/^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1] ?? "");
      const caller = this.#given.get(hash) ?? this.#store.tokens.findActive(hash);
      // Workers are exempt, since the jobs that they are given set their request rate.
      if (!limit || (caller && (caller.role === "worker" || roles === WORKERS.access.roles))) {
        this.#authorise(request, caller, roles);
        return done();
      }
      request.rateLimitKey = caller ? hash : request.ip;
      limit(request)
        .then(() => this.#authorise(request, caller, roles))
        .then(() => done(), done);
    });
  }

  #authorise(request: FastifyRequest, caller: Identity | undefined, roles: readonly Role[]): void {
    if (!caller) {
      throw new ApiRefusal(
        401,
        "The farm refused the token: it is missing, unknown or revoked. Set EVALFARM_TOKEN to one from its admin.",
      );
    }
    if (request.is404) return;
    if (caller.role !== "admin" && !roles.includes(caller.role)) {
      throw new ApiRefusal(
        403,
        `A ${caller.role}'s token may not do this. It takes the role ${[...roles, "admin"].join(" or ")}.`,
      );
    }
    request.caller = caller;

    const { project, run } = request.params as { project?: string; run?: string };
    if (project !== undefined && !canSee(caller, project)) {
      throw new ApiRefusal(
        403,
        `The token is not for that project. Its own are: ${caller.projects.join(", ")}.`,
      );
    }
    if (run === undefined) return;
    const entry = this.runFor(caller, run);
    const { ownRunsOnly } = request.routeOptions.config.access ?? {};
    if (ownRunsOnly && caller.role !== "admin" && entry.user !== caller.name) {
      throw new ApiRefusal(403, `The run is ${entry.user}'s. Only they or an admin may change it.`);
    }
    request.run = entry;
  }

  /** @throws ApiRefusal if the run does not exist or the caller may not see it. */
  runFor(caller: Identity, id: string): RunEntry {
    const entry = this.#store.runs.entryOf(id);
    if (!entry || !canSee(caller, entry.project)) throw unknownRun(id);
    return entry;
  }
}
