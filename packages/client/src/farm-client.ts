import type { Readable } from "node:stream";
import {
  type Attempt,
  type Hash,
  type Identity,
  type LedgerEntry,
  type ListedRun,
  type NewToken,
  type RunFilter,
  type RunSpec,
  type RunView,
  type SubmittedRun,
  type Token,
  type TokenManager,
  attemptSchema,
  hashListSchema,
  identitySchema,
  ledgerEntrySchema,
  newTokenSchema,
  runListSchema,
  runViewSchema,
  submittedSchema,
  tokenListSchema,
  tokenSchema,
} from "@evalfarm/protocol";
import { linesOf } from "@evalfarm/util";
import { RunBlobClient } from "./run-blobs.ts";
import { type FarmAddress, Transport } from "./transport.ts";

const projectPath = (project: string): string => `/projects/${encodeURIComponent(project)}`;
const runPath = (id: string): string => `/runs/${encodeURIComponent(id)}`;

/** The coordinator's API, as people call it. A refusal or a lost connection is a `UserError`. */
export class FarmClient implements TokenManager {
  readonly #transport: Transport;

  constructor(farm: FarmAddress) {
    this.#transport = new Transport(farm);
  }

  identity(): Promise<Identity> {
    return this.#transport.ask({ method: "GET", path: "/me" }, identitySchema);
  }

  async missingBlobs(project: string, hashes: readonly Hash[]): Promise<Hash[]> {
    const path = `${projectPath(project)}/blobs/missing`;
    return (await this.#transport.ask({ method: "POST", path, json: { hashes } }, hashListSchema)).hashes;
  }

  upload(project: string, hash: Hash, content: () => Readable | Uint8Array): Promise<void> {
    return this.#transport.tell({ method: "PUT", path: `${projectPath(project)}/blobs/${hash}`, content });
  }

  /** The caller chooses the id, so that a repeated call starts no second run. */
  submit(project: string, id: string, json: RunSpec): Promise<RunView> {
    return this.#transport.ask(
      { method: "PUT", path: `${projectPath(project)}${runPath(id)}`, json },
      runViewSchema,
    );
  }

  resume(id: string, json: RunSpec): Promise<RunView> {
    return this.#transport.ask({ method: "POST", path: `${runPath(id)}/resume`, json }, runViewSchema);
  }

  cancel(id: string): Promise<RunView> {
    return this.#transport.ask({ method: "POST", path: `${runPath(id)}/cancel` }, runViewSchema);
  }

  delete(id: string): Promise<void> {
    return this.#transport.tell({ method: "DELETE", path: runPath(id) });
  }

  /** Newest first. */
  async runs(filter: Partial<RunFilter> = {}): Promise<ListedRun[]> {
    const given = Object.entries(filter).flatMap(([name, value]): [string, string][] =>
      value ? [[name, String(value)]] : [],
    );
    const path = `/runs?${new URLSearchParams(given).toString()}`;
    return (await this.#transport.ask({ method: "GET", path }, runListSchema)).runs;
  }

  /** Given a `revision`, it answers as soon as the run is past that, and otherwise after a moment, with fresh progress. */
  view(id: string, revision?: number): Promise<RunView> {
    const path = `${runPath(id)}${revision === undefined ? "" : `?after=${revision}`}`;
    return this.#transport.ask({ method: "GET", path }, runViewSchema);
  }

  /** Answers once the run has stopped, for whatever reason. */
  async ended(id: string): Promise<RunView> {
    let view = await this.view(id);
    while (view.state.status === "running") view = await this.view(id, view.revision);
    return view;
  }

  submitted(id: string): Promise<SubmittedRun> {
    return this.#transport.ask({ method: "GET", path: `${runPath(id)}/spec` }, submittedSchema);
  }

  blobsOf(id: string): RunBlobClient {
    return new RunBlobClient(this.#transport, id);
  }

  /** In order of version, variant, case and repeat. */
  async *attempts(id: string): AsyncGenerator<Attempt> {
    const body = await this.#transport.send({ method: "GET", path: `${runPath(id)}/attempts` });
    for await (const line of linesOf(body)) yield attemptSchema.parse(JSON.parse(line));
  }

  /** Each paid call of a run, in the order in which they were made. */
  async *calls(id: string): AsyncGenerator<LedgerEntry> {
    const body = await this.#transport.send({ method: "GET", path: `${runPath(id)}/calls` });
    for await (const line of linesOf(body)) yield ledgerEntrySchema.parse(JSON.parse(line));
  }

  /** The one call that is not safe to repeat. */
  createToken(json: Identity): Promise<NewToken> {
    return this.#transport.ask({ method: "POST", path: "/tokens", json, onlyTryMs: 30_000 }, newTokenSchema);
  }

  async listTokens(): Promise<Token[]> {
    return (await this.#transport.ask({ method: "GET", path: "/tokens" }, tokenListSchema)).tokens;
  }

  revokeToken(id: string): Promise<Token> {
    return this.#transport.ask({ method: "DELETE", path: `/tokens/${encodeURIComponent(id)}` }, tokenSchema);
  }

  close(): Promise<void> {
    return this.#transport.close();
  }
}
