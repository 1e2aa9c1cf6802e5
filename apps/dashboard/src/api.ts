import {
  ApiRefusal,
  type Identity,
  type Overview,
  type Preview,
  type RunFilter,
  apiErrorSchema,
  attemptSchema,
  identitySchema,
  overviewSchema,
  previewSchema,
  submittedSchema,
} from "@evalfarm/protocol";
import { parseJson } from "@evalfarm/util";
import { type AttemptSource, batchesOf } from "@evalfarm/ui/browser";
import type { RunComparison, Page } from "@evalfarm/ui/pages";
import { servedLabels } from "./labels.ts";

type Query = Readonly<Record<string, string | number | undefined>>;

function runPath(id: string, rest: string): string {
  return `runs/${encodeURIComponent(id)}/${rest}`;
}

function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return `${path}?${new URLSearchParams(given).toString()}`;
}

/** A client of the farm that served this page. Paths are relative, so that a proxy may add a prefix. */
export class FarmApi {
  readonly #token: string;
  readonly #onRefused: () => void;

  constructor(token: string, onRefused: () => void) {
    this.#token = token;
    this.#onRefused = onRefused;
  }

  async identity(): Promise<Identity> {
    return identitySchema.parse(await this.#get("me"));
  }

  async overview(filter: Partial<Omit<RunFilter, "label">>): Promise<Overview> {
    return overviewSchema.parse(await this.#get(withQuery("overview", filter)));
  }

  /** A page is not validated, since the same build writes and reads it. */
  async page(id: string): Promise<Page> {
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

  /** @param sides whole runs, or one column of each under a new name. */
  sourceOf(sides: readonly { run: string; column?: string; name?: string }[]): AttemptSource {
    return {
      previews: () => this.#previews(sides),
      trace: async (address) => attemptSchema.parse(await this.#get(address)),
      labels: servedLabels((...request) => this.#send(...request)),
    };
  }

  async *#previews(sides: Parameters<FarmApi["sourceOf"]>[0]): AsyncGenerator<Preview[]> {
    for (const { run, column, name } of sides) {
      const { body } = await this.#send(withQuery(runPath(run, "previews"), { column }));
      if (!body) continue;
      yield* batchesOf(body, (line) => {
        const preview = previewSchema.parse(JSON.parse(line));
        return { ...preview, column: name ?? preview.column };
      });
    }
  }

  async #get(path: string): Promise<unknown> {
    return (await this.#send(path)).json();
  }

  async #send(path: string, method = "GET", json?: object): Promise<Response> {
    const headers = {
      authorization: `Bearer ${this.#token}`,
      ...(json && { "content-type": "application/json" }),
    };
    const request = { method, headers, body: JSON.stringify(json), cache: "no-store" } as const;
    const reply = await fetch(`v1/${path}`, request).catch(() => {
      throw new Error("Cannot reach the farm. What is shown may be out of date.");
    });
    if (reply.ok) return reply;
    if (reply.status === 401) this.#onRefused();
    const refusal = apiErrorSchema.safeParse(parseJson(await reply.text())).data;
    throw new ApiRefusal(reply.status, refusal?.message ?? `The farm's address answered ${reply.status}.`);
  }
}
