import { isUtf8 } from "node:buffer";
import {
  type ModelCall,
  type MeteredCall,
  type Spend,
  type Usage,
  jsonSchema,
  wasTruncated,
} from "@evalfarm/protocol";
import { type Json, LIMITS, formatBytes, parseJson } from "@evalfarm/util";

const MAX_BODY_CHARS = 1_000_000;
const MIN_BODY_CHARS = 200;
/** An agent resends its history in every request. This much room is kept for the replies, which hold its tool calls. */
const REPLY_RESERVE = LIMITS.tracedCallChars / 4;

type Totals = Omit<Spend, "duration_ms">;

function addUsage(total: Usage | null, more: Usage): Usage {
  const sums = Object.entries(more).map(([name, count]) => [name, count + (total?.[name] ?? 0)]);
  return { ...total, ...Object.fromEntries(sums) };
}

/** A body of any type, as the trace keeps it. */
export function traceable(bytes: Buffer): Json {
  if (!isUtf8(bytes)) return `[${formatBytes(bytes.length)} of binary data]`;
  const text = bytes.toString();
  return (parseJson(text) as Json | undefined) ?? text;
}

/** One sandbox's calls: their totals, and a trace whose bodies are truncated to a size limit. */
export class CallRecord {
  readonly calls: ModelCall[] = [];
  /** The model and stop reason are the last call's, but an earlier truncation stays as the stop reason. */
  readonly totals: Totals = { usage: null, cost_usd: 0, stop_reason: null, model: null };
  #charsLeft: number = LIMITS.tracedCallChars;

  /** One call with an unknown price makes the total cost unknown. */
  addToTotals({ usage, cost_usd, model, stop_reason }: Totals): void {
    const { totals } = this;
    if (!usage) return;
    totals.usage = addUsage(totals.usage, usage);
    totals.cost_usd = totals.cost_usd === null || cost_usd === null ? null : totals.cost_usd + cost_usd;
    if (stop_reason || !totals.model) totals.model = model;
    if (!wasTruncated(totals)) totals.stop_reason = stop_reason ?? totals.stop_reason;
  }

  trace(call: MeteredCall, request: Json, response: Json): void {
    if (this.calls.length === LIMITS.tracedCalls) return;
    this.calls.push({
      ...call,
      request: this.#truncated(request, REPLY_RESERVE),
      response: this.#truncated(response),
    });
  }

  #truncated(body: Json, reserve = 0): Json {
    if (!jsonSchema.safeParse(body).success) return "[nested too deeply to keep]";
    const text = JSON.stringify(body);
    const maxChars = Math.max(MIN_BODY_CHARS, Math.min(MAX_BODY_CHARS, this.#charsLeft - reserve));
    this.#charsLeft -= Math.min(maxChars, text.length);
    // Copied through a Buffer, because a V8 string slice keeps the whole string in memory.
    return text.length <= maxChars ? body : `${Buffer.from(text.slice(0, maxChars)).toString()}… [cut]`;
  }
}
