import { setTimeout as sleep } from "node:timers/promises";
import {
  ApiRefusal,
  attemptSchema,
  filterChoicesSchema,
  overviewSchema,
  previewSchema,
  runFilterSchema,
  runIdSchema,
  trendFilterSchema,
  trendSchema,
} from "@evalfarm/protocol";
import { readAssets } from "@evalfarm/run-folder/assets";
import { type RunComparison, type Page, dashboardHtml } from "@evalfarm/ui/pages";
import * as z from "zod";
import { previewsOf } from "../dashboard/previews.ts";
import { responseCache } from "../dashboard/response-cache.ts";
import { partialPage } from "../dashboard/run-page.ts";
import { type RunSource, attemptAddressSchema, cellFilterSchema } from "../dashboard/run-source.ts";
import { forAnyone, forReaders, visibleProjects } from "./access.ts";
import { linesResponse, sendLines } from "./json-lines.ts";
import { labelRoutes } from "./label-routes.ts";
import type { TypedApi } from "./services.ts";

/** How long a request with `quick` waits for the whole page. */
const QUICK_MS = 150;

const params = z.object({ run: runIdSchema });
const sidesSchema = z.object({
  baseline: runIdSchema,
  baseline_variant: z.string().optional(),
  variant: z.string().optional(),
});

/** The dashboard's page, which contains no data, and the routes that it calls. A farm and `view` both serve these. */
export async function dashboardRoutes(api: TypedApi, source: RunSource): Promise<void> {
  const pages = responseCache<Page>();
  const comparisons = responseCache<RunComparison>();
  const { html, policy } = dashboardHtml(await readAssets("dashboard"), source.isLocal);
  const headers = {
    "content-security-policy": policy,
    "cache-control": "no-cache",
    "referrer-policy": "no-referrer",
  };
  api.get("/", forAnyone("The dashboard"), (_request, reply) =>
    reply.type("text/html; charset=utf-8").headers(headers).send(html),
  );

  labelRoutes(api, source);

  api.get(
    "/v1/overview",
    forReaders("Runs with their spend, the queue and the workers", {
      querystring: runFilterSchema,
      response: { 200: overviewSchema },
    }),
    ({ caller, query }) => source.overview(query, visibleProjects(caller)),
  );

  api.get(
    "/v1/filters",
    forReaders("The evals that the runs can be filtered by, and the branches of all or of one", {
      querystring: runFilterSchema.pick({ name: true }),
      response: { 200: filterChoicesSchema },
    }),
    ({ caller, query }) => source.filterChoices(query.name ?? "", visibleProjects(caller)),
  );

  api.get(
    "/v1/trend",
    forReaders("Each variant's score in an eval's latest complete sweeps, oldest first", {
      querystring: trendFilterSchema,
      response: { 200: trendSchema },
    }),
    ({ caller, query }) => source.trend(query, visibleProjects(caller)),
  );

  api.get(
    "/v1/runs/:run/page",
    forReaders(
      "A run's report so far, in the dashboard's own form. With `quick`, a large sweep's may be partial",
      {
        params,
        querystring: z.object({ quick: z.string().optional() }),
      },
    ),
    async ({ caller, params: { run: id }, query }) => {
      const run = await source.open(id, visibleProjects(caller));
      const whole = pages(`${id} ${run.revision}`, () => source.page(run));
      if (!query.quick || run.command === "hillclimb-run") return whole;
      return (await Promise.race([whole, sleep(QUICK_MS, null)])) ?? partialPage(run);
    },
  );

  api.get(
    "/v1/runs/:run/previews",
    forReaders("The start of every attempt, or of one column's or one case's", {
      params,
      querystring: cellFilterSchema,
      response: linesResponse(previewSchema),
    }),
    async ({ caller, params: { run: id }, query }, reply) =>
      sendLines(reply, previewsOf(await source.open(id, visibleProjects(caller)), query)),
  );

  api.get(
    "/v1/runs/:run/attempt",
    forReaders("One attempt, at the address that its preview gives", {
      params,
      querystring: attemptAddressSchema,
      response: { 200: attemptSchema },
    }),
    async ({ caller, params: { run: id }, query }) => {
      const attempt = await (await source.open(id, visibleProjects(caller))).attempt(query);
      if (attempt) return attempt;
      throw new ApiRefusal(404, "The run has no such attempt, or withholds it until the climb is complete.");
    },
  );

  api.get(
    "/v1/runs/:run/comparison",
    forReaders("A run against another, in the dashboard's own form", { params, querystring: sidesSchema }),
    async ({ caller, params: { run: id }, query }) => {
      const baseline = {
        run: await source.open(query.baseline, visibleProjects(caller)),
        variant: query.baseline_variant,
      };
      const current = { run: await source.open(id, visibleProjects(caller)), variant: query.variant };
      const key = JSON.stringify([id, query, baseline.run.revision, current.run.revision]);
      return comparisons(key, () => source.compare(baseline, current));
    },
  );
}
