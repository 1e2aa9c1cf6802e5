import type { Ledger, OperatorConfig } from "@evalfarm/protocol";
import type { FastifyPluginCallbackZod } from "fastify-type-provider-zod";
import type { Forwarder } from "../peers/forwarder.ts";
import type { Membership } from "../peers/membership.ts";
import type { ManagerServices, RunManager } from "../run-manager.ts";
import type { GivenTokens } from "./access.ts";

/** A Fastify instance that types each handler from its route's zod schemas. */
export type TypedApi = Parameters<FastifyPluginCallbackZod>[0];

/** The dependencies of the routes. */
export interface ApiServices extends ManagerServices {
  /** Null if the store is not on this machine. */
  storeFolder: string | null;
  membership: Membership;
  forwarder: Forwarder;
  runs: RunManager;
  /** Only for the senior coordinator. */
  ledger: Ledger;
  tokens: GivenTokens;
  operator: OperatorConfig;
}
