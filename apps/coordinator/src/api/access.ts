import { ApiRefusal, type Identity, type Role, type RunEntry, spansAllProjects } from "@evalfarm/protocol";
import { hashOf } from "@evalfarm/workspace";
import type { FastifyInstance, FastifyRequest, FastifySchema } from "fastify";
import { unknownRun } from "../run-manager.ts";
import type { Store } from "../store/store.ts";

/** Who may call a route, besides admins. A route that declares no access is for admins only. */
interface RouteAccess {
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

/** Builds a route's Fastify options from its OpenAPI summary and its zod schemas. */
type RouteOptions = <Schema extends FastifySchema>(
  summary: string,
  schema?: Schema,
) => { config: { access: RouteAccess }; schema: Schema };

function allow(access: RouteAccess): RouteOptions {
  return <Schema>(summary: string, schema?: Schema) => ({
    config: { access },
    schema: { summary, ...schema } as Schema,
  });
}

const WORKER_ROLES = ["worker"] as const;

export const forAnyone = allow({ roles: "no token needed" });
export const forAnyToken = allow({ roles: ["member", "viewer", "worker"] });
export const forReaders = allow({ roles: ["member", "viewer"] });
export const forMembers = allow({ roles: ["member"] });
export const forRunOwner = allow({ roles: ["member"], ownRunsOnly: true });
export const forWorkers = allow({ roles: WORKER_ROLES });
export const forAdmins = allow({ roles: [] });

/** Tokens passed to the coordinator at start-up, by role. They are never stored. */
export type GivenTokens = Partial<Record<"admin" | "worker", string>>;

/** The projects that a caller may see, or null for all. */
export function visibleProjects({ role, projects }: Identity): readonly string[] | null {
  return spansAllProjects(role) ? null : projects;
}

function canSee(caller: Identity, project: string): boolean {
  return visibleProjects(caller)?.includes(project) ?? true;
}

/** Throws the same 404 whether the run does not exist or the caller may not see it. */
async function visibleRun(store: Store, caller: Identity, id: string): Promise<RunEntry> {
  const entry = await store.runs.entryOf(id);
  if (!entry || !canSee(caller, entry.project)) throw unknownRun(id);
  return entry;
}

async function authorise(
  store: Store,
  request: FastifyRequest,
  caller: Identity | undefined,
  roles: readonly Role[],
): Promise<void> {
  if (!caller) {
    throw new ApiRefusal(
      401,
      "The farm refused the token: it is missing, unknown or revoked. Set EVALFARM_TOKEN to one from its admin.",
    );
  }
  if (request.is404) return;
  const { name, role, projects } = caller;
  if (role !== "admin" && !roles.includes(role)) {
    const allowed = [...roles, "admin"].join(" or ");
    throw new ApiRefusal(403, `A ${role}'s token may not do this. It needs the role ${allowed}.`);
  }
  request.caller = caller;

  const { project, run } = request.params as { project?: string; run?: string };
  if (project !== undefined && !canSee(caller, project)) {
    throw new ApiRefusal(403, `The token is not for that project. Its projects are: ${projects.join(", ")}.`);
  }
  if (run === undefined) return;
  request.run = await visibleRun(store, caller, run);
  if (request.routeOptions.config.access?.ownRunsOnly && role !== "admin" && request.run.user !== name) {
    throw new ApiRefusal(403, `The run is ${request.run.user}'s. Only they or an admin may change it.`);
  }
}

/**
 * Authenticates, rate-limits and authorises every request before its body is read.
 * @param max the requests that one client may make in a second.
 */
export async function protect(
  api: FastifyInstance,
  store: Store,
  tokens: GivenTokens,
  max: number,
): Promise<void> {
  const given = new Map<string, Identity>();
  for (const role of ["admin", "worker"] as const) {
    if (tokens[role]) given.set(hashOf(tokens[role]), { name: role, role, projects: [] });
  }
  if (max < Infinity) await api.register(import("@fastify/rate-limit"), { global: false });
  const countRequest =
    max < Infinity &&
    api.createRateLimit({ max, timeWindow: 1000, keyGenerator: (request) => request.rateLimitKey });

  api.addHook("onRequest", async (request) => {
    const { roles = [] } = request.routeOptions.config.access ?? {};
    if (roles === "no token needed") return;
    const hash = hashOf(/^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1] ?? "");
    const caller = given.get(hash) ?? (await store.tokens.findActive(hash));
    // Workers are exempt, since the jobs that they are given set their request rate.
    if (countRequest && !(caller && (caller.role === "worker" || roles === WORKER_ROLES))) {
      request.rateLimitKey = caller ? hash : request.ip;
      const usage = await countRequest(request);
      if (!usage.isAllowed && usage.isExceeded) {
        throw new ApiRefusal(429, `That is over ${max} requests in a second. Slow down.`);
      }
    }
    await authorise(store, request, caller, roles);
  });
}
