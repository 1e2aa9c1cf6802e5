import type { OperatorConfig } from "@evalfarm/protocol";
import type { FastifyPluginCallbackZod } from "fastify-type-provider-zod";
import type { Logger } from "pino";
import type { FarmLedger } from "../ledger/farm-ledger.ts";
import type { Metrics } from "../metrics.ts";
import type { RunManager } from "../run-manager.ts";
import type { Scheduler } from "../scheduling/scheduler.ts";
import type { Store } from "../store/store.ts";
import type { Gate } from "./access.ts";

/** A Fastify instance that types each handler from its route's zod schemas. */
export type Api = Parameters<FastifyPluginCallbackZod>[0];

/** The dependencies of the routes. */
export interface ApiParts {
  store: Store;
  storeFolder: string;
  runs: RunManager;
  scheduler: Scheduler;
  ledger: FarmLedger;
  metrics: Metrics;
  gate: Gate;
  operator: OperatorConfig;
  logger: Logger;
}
