import {
  ApiRefusal,
  acceptanceSchema,
  admissionSchema,
  admissionsSchema,
  deliveriesSchema,
  driverRefusal,
  heartbeatSchema,
  ledgerBatchSchema,
  reservationSchema,
  workerOrdersSchema,
} from "@evalfarm/protocol";
import * as z from "zod";
import { whenDisconnected } from "../peers/forwarder.ts";
import { forWorkers } from "./access.ts";
import { acceptAtLeaders, atSenior } from "./leaders.ts";
import type { ApiServices, TypedApi } from "./services.ts";

const params = z.object({ worker: z.uuid() });

export function workerRoutes(api: TypedApi, services: ApiServices): void {
  const { scheduler, ledger, operator } = services;
  const atLedger = atSenior(services);

  api.put(
    "/workers/:worker",
    forWorkers("Send a heartbeat: a worker's capacity, jobs and capabilities", {
      params,
      body: heartbeatSchema,
      response: { 204: z.undefined().describe("Received.") },
    }),
    ({ params: { worker }, body }, reply) => {
      const refusal = body.driver && driverRefusal(body.driver, operator);
      if (refusal) throw new ApiRefusal(403, refusal);
      scheduler.dispatcher.onHeartbeat(worker, body);
      return reply.code(204).send();
    },
  );

  api.get(
    "/workers/:worker/orders",
    forWorkers("Wait for a worker's orders to change", {
      params,
      querystring: z.object({ after: z.string().optional() }),
      response: { 200: workerOrdersSchema },
    }),
    async ({ params: { worker }, query }) => {
      const orders = await scheduler.dispatcher.ordersFor(worker, query.after);
      if (!orders) throw new ApiRefusal(404, "This worker has sent no heartbeat yet.");
      return orders;
    },
  );

  api.post(
    "/results",
    forWorkers("Deliver jobs' results", { body: deliveriesSchema, response: { 200: acceptanceSchema } }),
    async ({ body }, reply) => ({ accepted: await acceptAtLeaders(services, body.deliveries, reply) }),
  );

  api.post(
    "/calls",
    atLedger(
      forWorkers("Reserve, renew and settle model calls", {
        body: ledgerBatchSchema,
        response: { 200: admissionsSchema },
      }),
    ),
    async ({ body }) => ({ admissions: await ledger.post(body) }),
  );

  api.post(
    "/calls/reserve",
    atLedger(
      forWorkers("Wait to reserve a model call", {
        body: reservationSchema,
        response: { 200: admissionSchema },
      }),
    ),
    ({ body }, reply) => {
      // A worker that has disconnected must not be granted a call.
      return ledger.reserve(body, whenDisconnected(reply));
    },
  );
}
