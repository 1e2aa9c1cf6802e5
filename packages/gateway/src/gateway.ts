import { type Ledger, type WorkerSetup, operatorConfigSchema } from "@evalfarm/protocol";
import { LedgerClient } from "./ledger-client.ts";
import { NetworkClient } from "./network/client.ts";
import { type AccessRequest, type NetworkPolicy, grantAccess, networkPolicyOf } from "./network/policy.ts";
import { type Pricer, pricerFor } from "./pricing/prices.ts";
import { PromptCache } from "./prompt-cache.ts";
import { Session, type SessionContext } from "./session.ts";
import { UpstreamClient } from "./upstream-client.ts";
import { type Upstream, type Upstreams, chooseUpstreams, hashUpstream, sandboxUrlOf } from "./upstreams.ts";

/** A worker's proxy to model providers, package registries and named hosts. It alone holds their keys. */
export class Gateway {
  readonly #upstreams: Upstreams;
  readonly #hashes = new Map<string, string>();
  /** The state that all sessions share. */
  readonly #shared: Omit<SessionContext, "job" | "by" | "limits" | "maxSilenceMs">;

  constructor(
    upstreams: Upstreams,
    ledger: Ledger,
    network: NetworkPolicy = networkPolicyOf(operatorConfigSchema.parse({}), {}, true),
  ) {
    const pricers = new Map<Upstream, Promise<Pricer>>();
    this.#upstreams = upstreams;
    for (const [name, found] of upstreams) {
      if (typeof found === "object") this.#hashes.set(name, hashUpstream(found));
    }
    this.#shared = {
      ledger: new LedgerClient(ledger),
      client: new UpstreamClient(),
      network: new NetworkClient(network),
      promptCache: new PromptCache(),
      aliasRejectedBy: new Set(),
      hungModels: new Set(),
      pricerFor(upstream) {
        const pricer = pricers.get(upstream) ?? pricerFor(upstream);
        pricers.set(upstream, pricer);
        return pricer;
      },
    };
  }

  /**
   * Loads the upstreams' prices ahead of the first call.
   * @throws UserError if one of them is unknown or unusable.
   */
  async prepare(names: readonly string[]): Promise<void> {
    await Promise.all(chooseUpstreams(this.#upstreams, names).map(this.#shared.pricerFor));
  }

  /**
   * The API that an upstream speaks, and its address in a sandbox. Azure's takes OpenAI's plain client too.
   * @throws UserError if it is unknown or unusable.
   */
  endpointOf(name: string): { api: string; url: string } {
    const [upstream] = chooseUpstreams(this.#upstreams, [name]) as [Upstream];
    return { api: upstream.api === "azure" ? "openai" : upstream.api, url: sandboxUrlOf(upstream) };
  }

  /** Leaves out the upstreams that it cannot use. */
  setupOf(names: readonly string[]): WorkerSetup {
    return Object.fromEntries([...this.#hashes].filter(([name]) => names.includes(name)));
  }

  /** Where a sandbox's packages would come from, and the hosts that it could reach. */
  accessOf({ packages = [], hosts = [] }: Partial<AccessRequest>): unknown {
    const access = grantAccess(this.#shared.network.policy, { packages, hosts });
    return [Array.from(access.registries.values(), ({ url }) => url), access.hosts];
  }

  /** @throws UserError if `Session.allow` would. */
  checkAccess({ packages = [], hosts = [] }: Partial<AccessRequest>): void {
    grantAccess(this.#shared.network.policy, { packages, hosts });
  }

  /**
   * Opens a session for one sandbox. See `CallContext` for `maxSilenceMs`.
   * @throws UserError if one of its upstreams is unknown or unusable.
   */
  open(
    names: readonly string[],
    caller: Pick<SessionContext, "job" | "by" | "limits">,
    maxSilenceMs = 0,
  ): Session {
    return new Session(chooseUpstreams(this.#upstreams, names), { maxSilenceMs, ...caller, ...this.#shared });
  }

  async close(): Promise<void> {
    this.#shared.ledger.close();
    await Promise.all([this.#shared.client.close(), this.#shared.network.close()]);
  }
}
