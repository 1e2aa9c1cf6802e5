import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { Gateway, upstreamsOf } from "@evalfarm/gateway";
import { type AttemptLimits, operatorConfigSchema } from "@evalfarm/protocol";
import pino from "pino";
import { onTestFinished } from "vitest";
import type { LedgerEntry } from "@evalfarm/protocol";
import { Readable } from "node:stream";
import { FarmLedger } from "../../apps/coordinator/src/ledger/farm-ledger.ts";
import { Metrics } from "../../apps/coordinator/src/metrics.ts";
import { openStore } from "../../apps/coordinator/src/store/store.ts";
import { evalFolder } from "../support/eval-folder.ts";
import { mockProvider } from "../support/provider.ts";

export const CALLS = {
  messages: {
    path: "/anthropic/v1/messages",
    body: {
      model: "claude-haiku-4-5",
      max_tokens: 100,
      messages: [{ role: "user", content: "one two three" }],
    },
  },
  chat: {
    path: "/openai/v1/chat/completions",
    body: { model: "gpt-5-mini", messages: [{ role: "user", content: "one two three" }] },
  },
  responses: { path: "/openai/v1/responses", body: { model: "gpt-5-mini", input: "one two three" } },
};
export type ApiName = keyof typeof CALLS;
export const API_NAMES = Object.keys(CALLS) as ApiName[];

/** A raw JSON reply for the mock provider to send. */
export function replyOf(status: number, body: unknown, headers?: Record<string, string>) {
  return { status, headers, body: JSON.stringify(body) };
}

export function streamOf(...events: unknown[]) {
  const body = events.map(
    (event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`,
  );
  return { status: 200, headers: { "content-type": "text/event-stream" }, body: body.join("") };
}

export const never = (): Promise<never> => new Promise(() => {});

interface Options {
  /** The operator's settings for both built-in upstreams. */
  table?: object;
  budget?: number;
  limits?: AttemptLimits;
  names?: string[];
  maxSilenceMs?: number;
}

/** Serves one gateway session on a local port, with a mock provider behind it and the real ledger. */
export async function rig(
  script?: Parameters<typeof mockProvider>[0],
  { table = {}, budget, limits, names, maxSilenceMs }: Options = {},
) {
  const provider = await mockProvider(script);
  const store = await openStore(evalFolder().root);
  const ledger = await FarmLedger.open({
    isSuccessor: false,
    calls: store.calls,
    budgetOf: async () => budget ?? null,
    metrics: new Metrics(),
    logger: pino({ level: "silent" }),
  });
  const own = { api: "openai", base_url: `${provider.url}/v1`, key_env: "OPENAI_API_KEY" };
  const config = operatorConfigSchema.parse({ upstreams: { anthropic: table, openai: table, own } });
  const gateway = new Gateway(upstreamsOf(config, provider.env), ledger);
  const key = { run: randomUUID(), measurement: "main", version: "00", variant: "v", item: 0, repeat: 1 };
  const session = gateway.open(
    names ?? ["anthropic", "openai"],
    {
      by: "app",
      limits,
      job: { kind: "run", key, execution: randomUUID() },
    },
    maxSilenceMs,
  );
  const server = createServer((socket) => session.accept(socket)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  onTestFinished(async () => {
    server.close();
    await session.close();
    await gateway.close();
    ledger.close();
    await store.close();
  });

  const send = (path: string, body: unknown, init: RequestInit = {}) =>
    fetch(`http://127.0.0.1:${port}${path}`, {
      method: "POST",
      body: typeof body === "string" ? body : JSON.stringify(body),
      ...init,
    });
  return {
    provider,
    session,
    port,
    send,
    call: (api: ApiName, more: object = {}, init?: RequestInit) =>
      send(CALLS[api].path, { ...CALLS[api].body, ...more }, init),
    entries: (): Promise<LedgerEntry[]> => Readable.from(store.calls.entriesOf(key.run)).toArray(),
  };
}
