import {
  ApiRefusal,
  FarmUnreachableError,
  type FilterChoices,
  type Identity,
  type Overview,
  type Preview,
  type Trend,
  apiErrorSchema,
  attemptSchema,
  filterChoicesSchema,
  identitySchema,
  overviewSchema,
  submittedSchema,
  trendSchema,
} from "@evalfarm/protocol";
import { parseJson } from "@evalfarm/util";
import { type AttemptSource, batchesOf } from "@evalfarm/ui/browser";
import type { RunComparison, Page } from "@evalfarm/ui/pages";
import { servedLabels } from "./labels.ts";

/** For requests that take the server no time, so that a stall is noticed and a dead connection is dropped. */
const QUICK_TIMEOUT_MS = 8000;
/** A proxy's answers while its server restarts, and the rate limit. */
const TRANSIENT_STATUSES = new Set([429, 502, 503, 504]);

type Query = Readonly<Record<string, string | number | undefined>>;

/** A whole run, or one column of it under a new name. */
interface SourceSide {
  run: string;
  column?: string;
  name?: string;
}

function runPath(id: string, rest: string): string {
  return `runs/${encodeURIComponent(id)}/${rest}`;
}

function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `${path}?${new URLSearchParams(given).toString()}`;
}

function unreachable(): never {
  throw new FarmUnreachableError("Cannot reach the server. What is shown may be out of date.");
}

/** A client of the server of this page. Paths are relative, so that a proxy may add a prefix. */
export class FarmApi {
  readonly #token: string;
  readonly #onRefused: () => void;

  constructor(token: string, onRefused: () => void) {
    this.#token = token;
    this.#onRefused = onRefused;
  }

  async identity(): Promise<Identity> {
    return identitySchema.parse(await this.#getQuickly("me"));
  }

  async overview(filter: Query): Promise<Overview> {
    return overviewSchema.parse(await this.#getQuickly(withQuery("overview", filter)));
  }

  async filterChoices(name: string | undefined): Promise<FilterChoices> {
    return filterChoicesSchema.parse(await this.#getQuickly(withQuery("filters", { name })));
  }

  async trend(filter: Query): Promise<Trend> {
    return trendSchema.parse(await this.#getQuickly(withQuery("trend", filter)));
  }

  /** Pages and previews are not validated, since the same build writes and reads them. */
  async page(id: string, showPartial: (page: Page) => void): Promise<Page> {
    const page = (await this.#get(runPath(id, "page?quick=1"))) as Page;
    if (!page.isPartial) return page;
    showPartial(page);
    return (await this.#get(runPath(id, "page"))) as Page;
  }

  async comparison(id: string, sides: Query): Promise<RunComparison> {
    return (await this.#get(withQuery(runPath(id, "comparison"), sides))) as RunComparison;
  }

  async cancel(id: string): Promise<void> {
    await this.#send(runPath(id, "cancel"), "POST");
  }

  /** @param budget replaces the run's own, where given. */
  async resume(id: string, budget: number | null): Promise<void> {
    const { spec } = submittedSchema.parse(await this.#get(runPath(id, "spec")));
    await this.#send(runPath(id, "resume"), "POST", { ...spec, budget_usd: budget ?? spec.budget_usd });
  }

  sourceOf(sides: readonly SourceSide[]): AttemptSource {
    return {
      previews: () => this.#previews(sides),
      previewsOf: (id) => this.#previews(sides, id),
      trace: async (address) => attemptSchema.parse(await this.#get(address)),
      labels: servedLabels((...request) => this.#send(...request)),
    };
  }

  async *#previews(sides: readonly SourceSide[], only?: string): AsyncGenerator<Preview[]> {
    for (const { run, column, name } of sides) {
      const { body } = await this.#send(withQuery(runPath(run, "previews"), { column, case: only }));
      if (!body) continue;
      try {
        yield* batchesOf(body, (line) => {
          const preview = JSON.parse(line) as Preview;
          preview.column = name ?? preview.column;
          return preview;
        });
      } catch {
        unreachable();
      }
    }
  }

  #getQuickly(path: string): Promise<unknown> {
    return this.#get(path, AbortSignal.timeout(QUICK_TIMEOUT_MS));
  }

  async #get(path: string, signal?: AbortSignal): Promise<unknown> {
    return (await this.#send(path, "GET", undefined, signal)).json().catch(unreachable);
  }

  async #send(path: string, method = "GET", json?: object, signal?: AbortSignal): Promise<Response> {
    const headers = {
      ...(this.#token && { authorization: `Bearer ${this.#token}` }),
      ...(json && { "content-type": "application/json" }),
    };
    const request = { method, headers, body: JSON.stringify(json), cache: "no-store", signal } as const;
    const reply = await fetch(`v1/${path}`, request).catch(unreachable);
    if (reply.ok) return reply;
    if (reply.status === 401) this.#onRefused();
    if (TRANSIENT_STATUSES.has(reply.status)) unreachable();
    const refusal = apiErrorSchema.safeParse(parseJson(await reply.text())).data;
    throw new ApiRefusal(reply.status, refusal?.message ?? `The farm's address answered ${reply.status}.`);
  }
}
