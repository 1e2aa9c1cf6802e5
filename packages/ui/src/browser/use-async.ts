import { FarmUnreachableError } from "@evalfarm/protocol";
import { messageOf } from "@evalfarm/util";
import { useEffect, useState } from "preact/hooks";

const MIN_PAUSE_MS = 1000;
/** Polling pauses for this multiple of the faster of the last two loads: a slow one alone may be a stall. */
const PAUSE_FACTOR = 5;

export interface AsyncState<Value> {
  value: Value | undefined;
  /** Why the last try failed. An earlier value stays. */
  error: string | undefined;
}

/**
 * Loads a value whenever `key` changes. Polls while `isLive`, and loads once more when that ends.
 * While the server cannot be reached, it tries again.
 * @param version loads again when it changes, and keeps the old value meanwhile.
 * @param load may `show` a partial value early, and should stop once `signal` aborts.
 */
export function useAsync<Value>(
  key: string,
  load: (show: (part: Value) => void, signal: AbortSignal) => Promise<Value>,
  isLive = false,
  version = "",
): AsyncState<Value> {
  const [state, setState] = useState<AsyncState<Value> & { key: string; isComplete: boolean }>();
  useEffect(() => {
    const stop = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const settle = (next: (own: typeof state) => Omit<NonNullable<typeof state>, "key">): void => {
      if (!stop.signal.aborted) setState((last) => ({ ...next(last?.key === key ? last : undefined), key }));
    };
    const show = (value: Value): void =>
      settle((own) => (own?.isComplete ? own : { value, error: undefined, isComplete: false }));
    let lastMs = 0;
    const once = async (): Promise<void> => {
      const start = performance.now();
      let isCutOff = false;
      try {
        const value = await load(show, stop.signal);
        settle(() => ({ value, error: undefined, isComplete: true }));
      } catch (error) {
        isCutOff = error instanceof FarmUnreachableError;
        settle((own) => ({ value: undefined, isComplete: false, ...own, error: messageOf(error) }));
      }
      if (!(isLive || isCutOff) || stop.signal.aborted) return;
      const tookMs = isCutOff ? 0 : performance.now() - start;
      const pause = Math.max(MIN_PAUSE_MS, PAUSE_FACTOR * Math.min(tookMs, lastMs));
      lastMs = tookMs;
      timer = setTimeout(() => void once(), pause);
    };
    void once();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key, isLive, version]);
  return state?.key === key ? state : { value: undefined, error: undefined };
}
