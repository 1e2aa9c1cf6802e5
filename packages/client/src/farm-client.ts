import type { Readable } from "node:stream";
import {
  type Attempt,
  type Hash,
  type Identity,
  type LedgerEntry,
  type ListedRun,
  type NewToken,
  type RunFilter,
  type RunListing,
  type RunSpec,
  type RunView,
  type LabelList,
  type SubmittedRun,
  type Token,
  type TokenManager,
  type Trend,
  type TrendFilter,
  attemptSchema,
  hashListSchema,
  identitySchema,
  ledgerEntrySchema,
  newTokenSchema,
  runListSchema,
  runViewSchema,
  labelListSchema,
  submittedSchema,
  tokenListSchema,
  tokenSchema,
  trendSchema,
} from "@evalfarm/protocol";
import { linesOf, compiled } from "@evalfarm/util";
import { RunBlobClient } from "./run-blobs.ts";
import { type FarmAddress, Transport } from "./transport.ts";

/** For requests that a coordinator answers at once. One that does not is paused, and another may answer. */
const QUICK = { timeoutMs: 20_000 };
const compiledAttemptSchema = compiled(attemptSchema);

const projectPath = (project: string): string => `/projects/${encodeURIComponent(project)}`;
const runPath = (id: string): string => `/runs/${encodeURIComponent(id)}`;

function queryOf(filter: Partial<RunFilter>): string {
  const given = Object.entries(filter).flatMap(([name, values]) =>
    [values].flat().flatMap((value): [string, string][] => (value ? [[name, String(value)]] : [])),
  );
  return new URLSearchParams(given).toString();
}

/** The coordinator's API for users. A rejected request or a lost connection throws a `UserError`. */
export class FarmClient implements TokenManager {
  readonly #http: Transport;

  constructor(farm: FarmAddress) {
    this.#http = new Transport(farm);
  }

  identity(): Promise<Identity> {
    return this.#http.json("GET", "/me", identitySchema, QUICK);
  }

  async missingBlobs(project: string, hashes: readonly Hash[]): Promise<Hash[]> {
    const path = `${projectPath(project)}/blobs/missing`;
    return (await this.#http.json("POST", path, hashListSchema, { json: { hashes } })).hashes;
  }

  upload(project: string, hash: Hash, content: () => Readable | Uint8Array): Promise<void> {
    return this.#http.send("PUT", `${projectPath(project)}/blobs/${hash}`, { content });
  }

  /** The caller chooses the id, so that a repeated call starts no second run. */
  submit(project: string, id: string, json: RunSpec): Promise<RunView> {
    return this.#http.json("PUT", `${projectPath(project)}${runPath(id)}`, runViewSchema, { json });
  }

  resume(id: string, json: RunSpec): Promise<RunView> {
    return this.#http.json("POST", `${runPath(id)}/resume`, runViewSchema, { json });
  }

  cancel(id: string): Promise<RunView> {
    return this.#http.json("POST", `${runPath(id)}/cancel`, runViewSchema);
  }

  delete(id: string): Promise<void> {
    return this.#http.send("DELETE", runPath(id));
  }

  /** Newest first. */
  async runs(filter: Partial<RunFilter> = {}): Promise<ListedRun[]> {
    return (await this.runPage(filter)).runs;
  }

  /** Give its `next` as `before` for the page after it. */
  runPage(filter: Partial<RunFilter> = {}): Promise<RunListing<ListedRun>> {
    return this.#http.json("GET", `/runs?${queryOf(filter)}`, runListSchema);
  }

  /** Each variant's score in an eval's latest complete sweeps, oldest first. */
  trend(name: string, filter: Partial<Omit<TrendFilter, "name">> = {}): Promise<Trend> {
    return this.#http.json("GET", `/trend?${queryOf({ ...filter, name })}`, trendSchema);
  }

  /** With a `revision`, long-polls: resolves as soon as the run has changed, or after a moment with fresh progress. */
  view(id: string, revision?: number): Promise<RunView> {
    const path = `${runPath(id)}${revision === undefined ? "" : `?after=${revision}`}`;
    return this.#http.json("GET", path, runViewSchema, QUICK);
  }

  /** Resolves once the run has stopped, for any reason. */
  async ended(id: string): Promise<RunView> {
    let view = await this.view(id);
    while (view.state.status === "running") view = await this.view(id, view.revision);
    return view;
  }

  submitted(id: string): Promise<SubmittedRun> {
    return this.#http.json("GET", `${runPath(id)}/spec`, submittedSchema);
  }

  /** What people said of a run's grades, and how many grades it has. */
  gradeLabels(id: string): Promise<LabelList> {
    return this.#http.json("GET", `${runPath(id)}/labels?count=1`, labelListSchema);
  }

  blobsOf(id: string): RunBlobClient {
    return new RunBlobClient(this.#http, id);
  }

  /** In order of version, variant, case and repeat. */
  async *attempts(id: string): AsyncGenerator<Attempt> {
    const body = await this.#http.stream("GET", `${runPath(id)}/attempts`);
    for await (const line of linesOf(body)) yield compiledAttemptSchema.parse(JSON.parse(line));
  }

  /** Each paid call of a run, in the order in which they were made. */
  async *calls(id: string): AsyncGenerator<LedgerEntry> {
    const body = await this.#http.stream("GET", `${runPath(id)}/calls`);
    for await (const line of linesOf(body)) yield ledgerEntrySchema.parse(JSON.parse(line));
  }

  /** The only request that is not idempotent, so it is not retried. */
  createToken(json: Identity): Promise<NewToken> {
    return this.#http.json("POST", "/tokens", newTokenSchema, { json, singleTryMs: 30_000 });
  }

  async listTokens(): Promise<Token[]> {
    return (await this.#http.json("GET", "/tokens", tokenListSchema)).tokens;
  }

  revokeToken(id: string): Promise<Token> {
    return this.#http.json("DELETE", `/tokens/${encodeURIComponent(id)}`, tokenSchema);
  }

  close(): Promise<void> {
    return this.#http.close();
  }
}
