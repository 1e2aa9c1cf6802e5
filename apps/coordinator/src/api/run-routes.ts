import { strictRunSpecSchema } from "@evalfarm/graders";
import {
  attemptSchema,
  ledgerEntrySchema,
  projectSchema,
  runFilterSchema,
  runIdSchema,
  runListSchema,
  runViewSchema,
  submittedSchema,
} from "@evalfarm/protocol";
import * as z from "zod";
import { exportAttempts } from "../attempt-reader.ts";
import { forMembers, forReaders, forRunOwner, visibleProjects } from "./access.ts";
import { atRunLeader } from "./leaders.ts";
import { linesResponse, sendLines } from "./json-lines.ts";
import type { TypedApi, ApiServices } from "./services.ts";

const params = z.object({ run: runIdSchema });
const response = { 200: runViewSchema };

export function runRoutes(api: TypedApi, services: ApiServices): void {
  const { store, runs, logger } = services;
  const atLeader = atRunLeader(services);

  api.put(
    "/projects/:project/runs/:id",
    atLeader(
      forMembers("Submit a run, under an id of your choosing", {
        params: z.object({ project: projectSchema, id: runIdSchema }),
        body: strictRunSpecSchema,
        response,
      }),
    ),
    ({ params: { project, id }, caller, body }) =>
      runs.submit(id, { project, user: caller.name }, body).then(() => runs.view(id)),
  );

  api.get(
    "/runs",
    forReaders("List runs, newest first", { querystring: runFilterSchema, response: { 200: runListSchema } }),
    async ({ caller, query }) => {
      const { runs: entries, next } = await store.runs.list(query, visibleProjects(caller));
      return {
        runs: entries.map((entry) => ({
          ...entry,
          progress: entry.status === "running" ? runs.activityOf(entry.id).progress : null,
        })),
        next,
      };
    },
  );

  const querystring = z.object({ after: z.coerce.number().int().optional() });
  api.get(
    "/runs/:run",
    atLeader(
      forReaders("A run's state. With `after`, waits a moment for a later revision", {
        params,
        querystring,
        response,
      }),
    ),
    ({ run, query }) => runs.view(run.id, query.after),
  );

  api.get(
    "/runs/:run/spec",
    forReaders("Who submitted a run, and what", { params, response: { 200: submittedSchema } }),
    async ({ run }) => ({ ...run, spec: (await runs.find(run.id)).spec }),
  );

  api.get(
    "/runs/:run/attempts",
    forReaders("Every attempt", { params, response: linesResponse(attemptSchema) }),
    async ({ run }, reply) => sendLines(reply, exportAttempts(store, await runs.find(run.id))),
  );

  api.get(
    "/runs/:run/calls",
    forReaders("Every paid model call", { params, response: linesResponse(ledgerEntrySchema) }),
    ({ run }, reply) => sendLines(reply, store.calls.entriesOf(run.id)),
  );

  api.post(
    "/runs/:run/resume",
    atLeader(forRunOwner("Run what is missing", { params, body: strictRunSpecSchema, response })),
    ({ run, body }) => runs.resume(run.id, body).then(() => runs.view(run.id)),
  );

  api.post(
    "/runs/:run/cancel",
    atLeader(forRunOwner("Stop a run and kill its sandboxes. It can be resumed", { params, response })),
    ({ run }) => runs.cancel(run.id).then(() => runs.view(run.id)),
  );

  api.delete(
    "/runs/:run",
    atLeader(
      forRunOwner("Delete a run that has stopped, and free its blobs", {
        params,
        response: { 204: z.undefined().describe("Deleted.") },
      }),
    ),
    async ({ run, caller }, reply) => {
      await runs.delete(run.id);
      logger.info({ by: caller.name, run: run.id }, "run deleted");
      return reply.code(204).send();
    },
  );
}
