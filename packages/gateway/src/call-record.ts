import { isUtf8 } from "node:buffer";
import { hash } from "node:crypto";
import {
  type InlineFile,
  type ModelCall,
  type MeteredCall,
  REPEATED_IMAGE,
  type Spend,
  type Usage,
  describeInlineFile,
  jsonSchema,
  replaceInlineFiles,
  wasTruncated,
} from "@evalfarm/protocol";
import { type Json, LIMITS, formatBytes, parseJson } from "@evalfarm/util";

const MAX_BODY_CHARS = 1_000_000;
const MIN_BODY_CHARS = 200;
/** A larger body has its inline files counted apart from its text, so that they cannot crowd out its messages. */
const VERBATIM_CHARS = 50_000;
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
  #imageCharsLeft: number = LIMITS.tracedImageChars;
  /** The hashes of the images that the trace has. */
  readonly #images = new Set<string>();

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
    // A judge gets the app's images again, once for each statement.
    const keepsImages = call.by === "app";
    this.calls.push({
      ...call,
      request: this.#truncated(request, keepsImages, REPLY_RESERVE),
      response: this.#truncated(response, keepsImages),
    });
  }

  #truncated(body: Json, keepsImages: boolean, reserve = 0): Json {
    if (!jsonSchema.safeParse(body).success) return "[nested too deeply to keep]";
    const whole = JSON.stringify(body);
    const text = whole.length > VERBATIM_CHARS ? replaceInlineFiles(whole) : whole;
    const maxChars = Math.max(MIN_BODY_CHARS, Math.min(MAX_BODY_CHARS, this.#charsLeft - reserve));
    this.#charsLeft -= Math.min(maxChars, text.length);
    // Copied through a Buffer, because a V8 string slice keeps the whole string in memory.
    if (text.length > maxChars) return `${Buffer.from(text.slice(0, maxChars)).toString()}… [cut]`;
    if (text === whole) return body;
    return JSON.parse(
      keepsImages ? replaceInlineFiles(whole, (file) => this.#standInFor(file)) : text,
    ) as Json;
  }

  /** Undefined for an image that is new and fits, which stays. */
  #standInFor(file: InlineFile): string | undefined {
    if (!file.imageType) return describeInlineFile(file);
    const id = hash("sha256", file.base64);
    if (this.#images.has(id)) return REPEATED_IMAGE;
    if (file.base64.length > this.#imageCharsLeft) return describeInlineFile(file);
    this.#imageCharsLeft -= file.base64.length;
    this.#images.add(id);
    return undefined;
  }
}
