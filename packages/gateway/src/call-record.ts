import {
  type ModelCall,
  type MeteredCall,
  type Spend,
  type Usage,
  jsonSchema,
  wasTruncated,
} from "@evalfarm/protocol";
import { type Json, LIMITS } from "@evalfarm/util";

const LONGEST_BODY_CHARS = 1_000_000;
const SHORTEST_BODY_CHARS = 200;

/** Something that kept a call from its answer and is not the sandbox's doing, so that what it did next counts for nothing. */
export interface Fault {
  message: string;
  /** Whether the job is run again, ends as an error, or stops its whole run. */
  outcome: "retry" | "error" | "halt";
  /** Whether the app's own retry of the request makes up for it. */
  isMendable?: boolean;
  /** Whether all that was seen is a closed connection, which killing the sandbox also brings. */
  isOfHangUp?: boolean;
}

type Totals = Omit<Spend, "duration_ms">;

function addUsage(total: Usage | null, more: Usage): Usage {
  const sums = Object.entries(more).map(([name, count]) => [name, count + (total?.[name] ?? 0)]);
  return { ...total, ...Object.fromEntries(sums) };
}

/** The calls of one sandbox: all of them in its totals, and as much of each as a trace has room for. */
export class CallRecord {
  readonly calls: ModelCall[] = [];
  /** The model and stop reason are the last call's, unless an earlier one was cut short. */
  readonly totals: Totals = { usage: null, cost_usd: 0, stop_reason: null, model: null };
  #room: number = LIMITS.tracedCallChars;

  /** For a call that is the sandbox's own spend. One unknown price makes the sum unknown. */
  count({ usage, cost_usd, model, stop_reason }: Totals): void {
    const { totals } = this;
    if (!usage) return;
    totals.usage = addUsage(totals.usage, usage);
    totals.cost_usd = totals.cost_usd === null || cost_usd === null ? null : totals.cost_usd + cost_usd;
    if (stop_reason || !totals.model) totals.model = model;
    if (!wasTruncated(totals)) totals.stop_reason = stop_reason ?? totals.stop_reason;
  }

  add(call: MeteredCall, request: Json, response: Json): void {
    if (this.calls.length === LIMITS.tracedCalls) return;
    this.calls.push({ ...call, request: this.#fitted(request), response: this.#fitted(response) });
  }

  #fitted(body: Json): Json {
    if (!jsonSchema.safeParse(body).success) return "[nested too deeply to keep]";
    const text = JSON.stringify(body);
    const most = Math.max(SHORTEST_BODY_CHARS, Math.min(LONGEST_BODY_CHARS, this.#room));
    this.#room -= Math.min(most, text.length);
    // A slice would keep the whole text alive.
    return text.length <= most ? body : `${Buffer.from(text.slice(0, most)).toString()}… [cut]`;
  }
}
