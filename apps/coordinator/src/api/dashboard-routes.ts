import {
  attemptSchema,
  overviewSchema,
  previewSchema,
  runFilterSchema,
  runIdSchema,
} from "@evalfarm/protocol";
import { readAssets } from "@evalfarm/run-folder/assets";
import { type RunComparison, type Page, dashboardHtml } from "@evalfarm/ui/pages";
import * as z from "zod";
import { compareRuns } from "../dashboard/comparison.ts";
import { type SpendSoFar, overviewOf } from "../dashboard/overview.ts";
import { attemptAddressSchema, attemptAt, previewsOf } from "../dashboard/previews.ts";
import { responseCache } from "../dashboard/response-cache.ts";
import { runPage } from "../dashboard/run-page.ts";
import { forAnyone, forReaders, visibleProjects, visibleRun } from "./access.ts";
import { linesResponse, sendLines } from "./json-lines.ts";
import type { TypedApi, ApiServices } from "./services.ts";

const params = z.object({ run: runIdSchema });
const sidesSchema = z.object({
  baseline: runIdSchema,
  baseline_variant: z.string().optional(),
  variant: z.string().optional(),
});

/** The dashboard's page, which contains no data, and the routes that it calls with the user's token. */
export async function dashboardRoutes(api: TypedApi, services: ApiServices): Promise<void> {
  const { store, runs } = services;
  const spend = responseCache<SpendSoFar>();
  const pages = responseCache<Page>();
  const comparisons = responseCache<RunComparison>();
  const { html, policy } = dashboardHtml(await readAssets("dashboard"));
  const headers = {
    "content-security-policy": policy,
    "cache-control": "no-cache",
    "referrer-policy": "no-referrer",
  };
  api.get("/", forAnyone("The dashboard"), (_request, reply) =>
    reply.type("text/html; charset=utf-8").headers(headers).send(html),
  );

  api.get(
    "/v1/overview",
    forReaders("Runs with their spend, the queue and the workers", {
      querystring: runFilterSchema,
      response: { 200: overviewSchema },
    }),
    ({ caller, query }) => overviewOf(services, store.runs.list(query, visibleProjects(caller)).runs, spend),
  );

  api.get(
    "/v1/runs/:run/page",
    forReaders("A run's report so far, in the dashboard's own form", { params }),
    ({ run }) => {
      const stored = runs.find(run.id);
      return pages(`${run.id} ${stored.revision}`, () => runPage(store, stored));
    },
  );

  api.get(
    "/v1/runs/:run/previews",
    forReaders("The start of every attempt, or of one column's", {
      params,
      querystring: z.object({ column: z.string().optional() }),
      response: linesResponse(previewSchema),
    }),
    ({ run, query }, reply) => sendLines(reply, previewsOf(store, runs.find(run.id), query.column)),
  );

  api.get(
    "/v1/runs/:run/attempt",
    forReaders("One attempt, at the address that its preview gives", {
      params,
      querystring: attemptAddressSchema,
      response: { 200: attemptSchema },
    }),
    ({ run, query }) => attemptAt(store, runs.find(run.id), query),
  );

  api.get(
    "/v1/runs/:run/comparison",
    forReaders("A run against another, in the dashboard's own form", { params, querystring: sidesSchema }),
    ({ caller, run, query }) => {
      const { id } = visibleRun(store, caller, query.baseline);
      const baseline = { run: runs.find(id), variant: query.baseline_variant };
      const current = { run: runs.find(run.id), variant: query.variant };
      const key = JSON.stringify([run.id, query, baseline.run.revision, current.run.revision]);
      return comparisons(key, () => compareRuns(store, baseline, current));
    },
  );
}
