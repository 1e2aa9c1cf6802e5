import {
  ApiRefusal,
  gradeLabelSchema,
  labelDraftSchema,
  labelListSchema,
  labelOf,
  runIdSchema,
  standingLabels,
  wasGraded,
} from "@evalfarm/protocol";
import * as z from "zod";
import { type RunSource, type ViewedRun, attemptAddressSchema } from "../dashboard/run-source.ts";
import { forMembers, forReaders, visibleProjects } from "./access.ts";
import type { TypedApi } from "./services.ts";

const params = z.object({ run: runIdSchema });

async function countGraded(run: ViewedRun): Promise<number> {
  let graded = 0;
  for await (const { attempts } of run.cells()) graded += attempts.filter(wasGraded).length;
  return graded;
}

/** What readers say of grades. A farm and `view` both serve these. */
export function labelRoutes(api: TypedApi, source: RunSource): void {
  api.get(
    "/v1/runs/:run/labels",
    forReaders("The labels that people gave to a run's grades. With `count`, also its number of grades", {
      params,
      querystring: z.object({ count: z.string().optional() }),
      response: { 200: labelListSchema },
    }),
    async ({ caller, params: { run: id }, query }) => {
      const run = await source.open(id, visibleProjects(caller));
      const graded = query.count ? await countGraded(run) : undefined;
      return { labels: standingLabels(await run.labels()), me: caller.name, folder: run.folder, graded };
    },
  );

  api.put(
    "/v1/runs/:run/labels",
    forMembers("Sets the caller's label on the attempt at a preview's address. A null verdict removes it", {
      params,
      querystring: attemptAddressSchema,
      body: labelDraftSchema,
      response: { 200: gradeLabelSchema },
    }),
    async ({ caller, params: { run: id }, query, body }) => {
      const run = await source.open(id, visibleProjects(caller));
      const attempt = await run.attempt(query);
      if (!attempt) throw new ApiRefusal(404, "The run has no such attempt.");
      if (!wasGraded(attempt)) {
        throw new ApiRefusal(409, `The attempt has no grade: its status is ${attempt.status}.`);
      }
      const label = labelOf(attempt, body, caller.name);
      await run.addLabel(label);
      return label;
    },
  );
}
