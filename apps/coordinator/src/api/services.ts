import type { OperatorConfig } from "@evalfarm/protocol";
import type { FastifyPluginCallbackZod } from "fastify-type-provider-zod";
import type { FarmLedger } from "../ledger/farm-ledger.ts";
import type { RunManager } from "../run-manager.ts";
import type { RunServices } from "../run.ts";
import type { GivenTokens } from "./access.ts";

/** A Fastify instance that types each handler from its route's zod schemas. */
export type TypedApi = Parameters<FastifyPluginCallbackZod>[0];

/** The dependencies of the routes. */
export interface ApiServices extends RunServices {
  storeFolder: string;
  runs: RunManager;
  ledger: FarmLedger;
  tokens: GivenTokens;
  operator: OperatorConfig;
}
