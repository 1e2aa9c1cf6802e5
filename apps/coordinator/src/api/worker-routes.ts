import {
  type Admission,
  ApiRefusal,
  FLEET_PROTOCOL,
  acceptanceSchema,
  admissionSchema,
  admissionsSchema,
  checkInReplySchema,
  checkInSchema,
  deliveriesSchema,
  driverRefusal,
  ledgerBatchSchema,
  reservationSchema,
} from "@evalfarm/protocol";
import * as z from "zod";
import { whenDisconnected } from "../peers/forwarder.ts";
import { forWorkers } from "./access.ts";
import { acceptAtLeaders, atSenior } from "./leaders.ts";
import type { ApiServices, TypedApi } from "./services.ts";
import { callRefusal } from "./worker-access.ts";

const params = z.object({ worker: z.uuid() });
const OTHER_PROTOCOL =
  "This worker runs a release of evalfarm that takes jobs in another way. Upgrade it to the coordinator's.";

export function workerRoutes(api: TypedApi, services: ApiServices): void {
  const { scheduler, ledger, operator, metrics, membership } = services;
  const atLedger = atSenior(services);

  api.put(
    "/workers/:worker",
    forWorkers("Check in: have a worker's token, driver and version checked", {
      params,
      body: checkInSchema,
      response: { 200: checkInReplySchema },
    }),
    async ({ params: { worker }, body: { protocol, driver, jobs, retries } }) => {
      const refusal =
        protocol === FLEET_PROTOCOL ? driver && driverRefusal(driver, operator) : OTHER_PROTOCOL;
      if (refusal) throw new ApiRefusal(403, refusal);
      // This sends the worker to another coordinator, which may not be cut off.
      if (membership.isStale) throw new ApiRefusal(503, "It cannot reach Postgres.");
      for (const [cause, count] of Object.entries(retries)) metrics.retries.inc({ cause }, count);
      const wanted = await Promise.all(
        jobs.map(async (job) => (await scheduler.checkTicket(job)) === "valid"),
      );
      return { farm: scheduler.farm, is_heard: scheduler.hasHeartbeatFrom(worker), wanted };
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
    async ({ body }) => {
      const refusals = await Promise.all(body.reservations.map((call) => callRefusal(call, scheduler)));
      const reservations = body.reservations.filter((_, index) => !refusals[index]);
      const admitted = (await ledger.post({ ...body, reservations })).values();
      const admissions = refusals.map((message): Admission =>
        message ? { kind: "refused", message } : (admitted.next().value ?? { kind: "ask_again" }),
      );
      return { admissions };
    },
  );

  api.post(
    "/calls/reserve",
    atLedger(
      forWorkers("Wait to reserve a model call", {
        body: reservationSchema,
        response: { 200: admissionSchema },
      }),
    ),
    async ({ body }, reply): Promise<Admission> => {
      // A worker that has disconnected must not be granted a call.
      const disconnected = whenDisconnected(reply);
      const message = await callRefusal(body, scheduler);
      return message ? { kind: "refused", message } : ledger.reserve(body, disconnected);
    },
  );
}
