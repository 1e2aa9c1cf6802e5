import type { UpstreamLimits } from "@evalfarm/protocol";

const MINUTE_MS = 60_000;
/** Extra spacing, so that network jitter does not put calls over the provider's limit. */
const SPACING_MARGIN = 1.05;

/** Enforces one upstream's rate limits over all workers. The caller passes the time in. */
export class Throttle {
  readonly #inFlight = new Set<string>();
  /** The calls of the last minute, oldest first. */
  readonly #recent = new Map<string, { at: number; tokens: number }>();
  #recentTokens = 0;
  #lastStart = -Infinity;
  #pausedUntil = -Infinity;
  readonly #unknownUntil: number;

  /** @param unknownUntil before this, calls may have been made that it has not seen. They are taken to have used the limit evenly. */
  constructor(unknownUntil: number) {
    this.#unknownUntil = unknownUntil;
  }

  /** When a call of this size may start, or Infinity if another call must end first. */
  readyAt(
    tokens: number,
    { requests_per_minute, tokens_per_minute, concurrency }: UpstreamLimits,
    now: number,
  ): number {
    if (this.#inFlight.size >= (concurrency ?? Infinity)) return Infinity;
    // Evenly spaced, since providers enforce a minute's limit over shorter spans too.
    const paced = requests_per_minute
      ? this.#lastStart + (SPACING_MARGIN * MINUTE_MS) / requests_per_minute
      : now;
    return Math.max(
      this.#pausedUntil,
      paced,
      this.#tokensAvailableAt(tokens, tokens_per_minute ?? Infinity, now),
    );
  }

  start(id: string, tokens: number, now: number): void {
    this.#inFlight.add(id);
    this.#recent.set(id, { at: now, tokens });
    this.#recentTokens += tokens;
    this.#lastStart = now;
  }

  /** @param tokens the call's actual usage, which replaces its reservation. */
  end(id: string, tokens: number): void {
    this.#inFlight.delete(id);
    const call = this.#recent.get(id);
    if (!call) return;
    this.#recentTokens += tokens - call.tokens;
    call.tokens = tokens;
  }

  pauseUntil(time: number): void {
    this.#pausedUntil = Math.max(this.#pausedUntil, time);
  }

  /** A call that alone exceeds the limit starts once no other call is in the window. */
  #tokensAvailableAt(tokens: number, limit: number, now: number): number {
    for (const [id, call] of this.#recent) {
      if (call.at + MINUTE_MS > now) break;
      this.#recent.delete(id);
      this.#recentTokens -= call.tokens;
    }
    const wanted = this.#recentTokens + Math.min(tokens, limit);
    let [time, excess] = [now, wanted - limit];
    for (const call of this.#recent.values()) {
      if (excess <= 0) break;
      time = call.at + MINUTE_MS;
      excess -= call.tokens;
    }
    return Math.max(time, this.#unknownUntil + MINUTE_MS * Math.min(1, wanted / limit));
  }
}
