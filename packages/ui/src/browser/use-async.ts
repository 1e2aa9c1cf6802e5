import { messageOf } from "@evalfarm/util";
import { useEffect, useState } from "preact/hooks";

const MIN_PAUSE_MS = 1000;
/** Polling pauses for this multiple of the time that the last load took. */
const PAUSE_FACTOR = 5;

export interface AsyncState<Value> {
  value: Value | undefined;
  /** Why the last try failed. An earlier value stays. */
  error: string | undefined;
}

/**
 * Loads a value whenever `key` changes. Polls while `isLive`, and loads once more when that ends.
 * @param load may `show` a partial value early, and should stop once `signal` aborts.
 */
export function useAsync<Value>(
  key: string,
  load: (show: (part: Value) => void, signal: AbortSignal) => Promise<Value>,
  isLive = false,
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
    const once = async (): Promise<void> => {
      const start = performance.now();
      try {
        const value = await load(show, stop.signal);
        settle(() => ({ value, error: undefined, isComplete: true }));
      } catch (error) {
        settle((own) => ({ value: undefined, isComplete: false, ...own, error: messageOf(error) }));
      }
      if (!isLive || stop.signal.aborted) return;
      const pause = Math.max(MIN_PAUSE_MS, PAUSE_FACTOR * (performance.now() - start));
      timer = setTimeout(() => void once(), pause);
    };
    void once();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key, isLive]);
  return state?.key === key ? state : { value: undefined, error: undefined };
}
