import { randomUUID } from "node:crypto";
import { onTestFinished } from "vitest";
import { runDirectly } from "../../apps/worker/src/jobs/direct-run.ts";
import { Gateway, upstreamsOf } from "../../packages/gateway/src/index.ts";
import {
  DEFAULT_CAPS,
  type Ledger,
  type Reservation,
  parseJob,
  operatorConfigSchema,
} from "../../packages/protocol/src/index.ts";
import { hashOf, writeFileEntry, writeTree } from "../../packages/workspace/src/index.ts";

interface DirectSetup {
  env?: Record<string, string>;
  upstreams?: object;
  files?: Record<string, string>;
  attachments?: Record<string, Buffer>;
  input?: unknown;
  /** More fields of the job. */
  job?: object;
}

/** Runs one job of a prompt or a service in this process, through a real gateway. */
export async function runDirect(app: Record<string, unknown>, setup: DirectSetup) {
  const { env = {}, upstreams = {}, files = {}, attachments, input = "hello" } = setup;
  const stored = new Map<string, Buffer>();
  const blobs = {
    read: async (hash: string) => stored.get(hash)!,
    write: async (content: string | Uint8Array) => {
      stored.set(hashOf(content), Buffer.from(content));
      return hashOf(content);
    },
  };
  const treeOf = async (contents: Record<string, string | Buffer>) => {
    const entries = Object.entries(contents).map(([path, content]) =>
      writeFileEntry(path, content as string, blobs),
    );
    return writeTree(await Promise.all(entries), blobs);
  };
  const reserved: Reservation[] = [];
  const ledger: Ledger = {
    post: ({ reservations }) => reservations.map((each) => (reserved.push(each), { kind: "granted" })),
    reserve: async () => ({ kind: "granted" }),
  };
  const gateway = new Gateway(upstreamsOf(operatorConfigSchema.parse({ upstreams }), env), ledger);
  onTestFinished(() => gateway.close());
  const unused = {
    driver: "auto",
    image: null,
    build: null,
    runtime: null,
    writable: false,
    mounts: [],
    env: {},
  };
  const job = parseJob({
    kind: "run",
    key: { run: randomUUID(), measurement: "main", version: "v", variant: "default", item: 0, repeat: 1 },
    folder: await treeOf(files),
    timeout_seconds: 60,
    sandbox: {
      ...unused,
      caps: DEFAULT_CAPS,
      reserve: { memory: null, cpus: null },
      upstreams: [app.upstream ?? app.service],
    },
    image: null,
    app,
    values: {},
    input: JSON.stringify(input),
    attachments: attachments && (await treeOf(attachments)),
    ...setup.job,
  });
  const context = {
    gateway,
    blobs,
    execution: randomUUID(),
    signal: new AbortController().signal,
    permit: { granted: Promise.resolve() },
    waits: { model_ms: 0, limiter_ms: 0 },
  };
  const result = await runDirectly(job as never, context as never);
  return { ...result, messages: JSON.parse(result.transcript as string), reserved };
}
