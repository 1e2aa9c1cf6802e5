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
import { MEMBERS, READERS, RUN_OWNER, visibleProjects } from "./access.ts";
import { JSON_LINES, streamLines, linesResponse } from "./json-lines.ts";
import type { Api, ApiParts } from "./parts.ts";

const params = z.object({ run: runIdSchema });
const response = { 200: runViewSchema };

export function runRoutes(api: Api, { store, runs, logger }: ApiParts): void {
  api.put(
    "/projects/:project/runs/:id",
    {
      config: MEMBERS,
      schema: {
        summary: "Submit a run, under an id of your choosing",
        params: z.object({ project: projectSchema, id: runIdSchema }),
        body: strictRunSpecSchema,
        response,
      },
    },
    async ({ params: { project, id }, caller, body }) => {
      await runs.submit(id, { project, user: caller.name }, body);
      return runs.view(id);
    },
  );

  api.get(
    "/runs",
    {
      config: READERS,
      schema: {
        summary: "List runs, newest first",
        querystring: runFilterSchema,
        response: { 200: runListSchema },
      },
    },
    ({ caller, query }) => {
      const entries = store.runs.list(query, visibleProjects(caller));
      return { runs: entries.map((entry) => ({ ...entry, progress: runs.progressOf(entry.id) })) };
    },
  );

  const querystring = z.object({ after: z.coerce.number().int().optional() });
  api.get(
    "/runs/:run",
    {
      config: READERS,
      schema: {
        summary: "A run's state. With `after`, waits a moment for a later revision",
        params,
        querystring,
        response,
      },
    },
    ({ run, query }) => runs.view(run.id, query.after),
  );

  api.get(
    "/runs/:run/spec",
    {
      config: READERS,
      schema: { summary: "Who submitted a run, and what", params, response: { 200: submittedSchema } },
    },
    ({ run }) => ({ ...run, spec: runs.find(run.id).spec }),
  );

  api.get(
    "/runs/:run/attempts",
    { config: READERS, schema: { summary: "Every attempt", params, response: linesResponse(attemptSchema) } },
    ({ run }, reply) => reply.type(JSON_LINES).send(streamLines(exportAttempts(store, runs.find(run.id)))),
  );

  api.get(
    "/runs/:run/calls",
    {
      config: READERS,
      schema: { summary: "Every paid model call", params, response: linesResponse(ledgerEntrySchema) },
    },
    ({ run }, reply) => reply.type(JSON_LINES).send(streamLines(store.calls.entriesOf(run.id))),
  );

  api.post(
    "/runs/:run/resume",
    {
      config: RUN_OWNER,
      schema: { summary: "Run what is missing", params, body: strictRunSpecSchema, response },
    },
    async ({ run, body }) => {
      await runs.resume(run.id, body);
      return runs.view(run.id);
    },
  );

  api.post(
    "/runs/:run/cancel",
    {
      config: RUN_OWNER,
      schema: { summary: "Stop a run and kill its sandboxes. It can be resumed", params, response },
    },
    async ({ run }) => {
      await runs.cancel(run.id);
      return runs.view(run.id);
    },
  );

  api.delete(
    "/runs/:run",
    {
      config: RUN_OWNER,
      schema: {
        summary: "Delete a run that has stopped, and free its blobs",
        params,
        response: { 204: z.undefined().describe("Deleted.") },
      },
    },
    async ({ run, caller }, reply) => {
      await runs.delete(run.id);
      logger.info({ by: caller.name, run: run.id }, "run deleted");
      return reply.code(204).send();
    },
  );
}
