import {
  ApiRefusal,
  acceptanceSchema,
  admissionSchema,
  admissionsSchema,
  deliveriesSchema,
  driverRefusal,
  ordersSchema,
  ledgerBatchSchema,
  reservationSchema,
  workerReportSchema,
} from "@evalfarm/protocol";
import type { FastifyPluginCallbackZod } from "fastify-type-provider-zod";
import * as z from "zod";
import { WORKERS as config } from "./access.ts";
import type { ApiParts } from "./parts.ts";

const params = z.object({ worker: z.uuid() });

export function workerRoutes({ scheduler, ledger, operator }: ApiParts): FastifyPluginCallbackZod {
  return (api, _options, done) => {
    api.put(
      "/workers/:worker",
      {
        config,
        schema: {
          summary: "Report what a worker has, holds and lacks",
          params,
          body: workerReportSchema,
          response: { 204: z.undefined().describe("Heard.") },
        },
      },
      ({ params: { worker }, body }, reply) => {
        const refusal = driverRefusal(body.driver, operator);
        if (refusal) throw new ApiRefusal(403, refusal);
        scheduler.dispatcher.hear(worker, body);
        return reply.code(204).send();
      },
    );

    api.get(
      "/workers/:worker/orders",
      {
        config,
        schema: {
          summary: "Wait for a worker's orders to change",
          params,
          querystring: z.object({ after: z.string().optional() }),
          response: { 200: ordersSchema },
        },
      },
      async ({ params: { worker }, query }) => {
        const orders = await scheduler.dispatcher.ordersFor(worker, query.after);
        if (!orders) throw new ApiRefusal(404, "This worker has yet to report.");
        return orders;
      },
    );

    api.post(
      "/results",
      {
        config,
        schema: {
          summary: "Deliver jobs' results",
          body: deliveriesSchema,
          response: { 200: acceptanceSchema },
        },
      },
      ({ body }) => ({ accepted: scheduler.accept(body.deliveries) }),
    );

    api.post(
      "/calls",
      {
        config,
        schema: {
          summary: "Reserve, renew and settle model calls",
          body: ledgerBatchSchema,
          response: { 200: admissionsSchema },
        },
      },
      ({ body }) => ({ admissions: ledger.post(body) }),
    );

    api.post(
      "/calls/reserve",
      {
        config,
        schema: {
          summary: "Wait for a model call's turn",
          body: reservationSchema,
          response: { 200: admissionSchema },
        },
      },
      ({ body }, reply) => {
        // A worker that has gone must not be granted a call.
        const gone = new AbortController();
        reply.raw.once("close", () => gone.abort());
        return ledger.reserve(body, gone.signal);
      },
    );
    done();
  };
}
