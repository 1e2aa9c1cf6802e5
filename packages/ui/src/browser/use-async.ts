import { messageOf } from "@evalfarm/util";
import { useEffect, useState } from "preact/hooks";

const MIN_PAUSE_MS = 1000;
/** What is slow to load is asked for less often. */
const PAUSE_FACTOR = 5;

export interface AsyncState<Value> {
  value: Value | undefined;
  /** Why the last try failed. An earlier value stays. */
  error: string | undefined;
}

/**
 * Loads a value whenever `key` changes, and again and again while `isLive`, with once more at its end.
 * @param load may `show` part of its value early, and should give up once `signal` aborts.
 */
export function useAsync<Value>(
  key: string,
  load: (show: (part: Value) => void, signal: AbortSignal) => Promise<Value>,
  isLive = false,
): AsyncState<Value> {
  const [state, setState] = useState<AsyncState<Value> & { key: string; isWhole: boolean }>();
  useEffect(() => {
    const stop = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const settle = (next: (own: typeof state) => Omit<NonNullable<typeof state>, "key">): void => {
      if (!stop.signal.aborted) setState((last) => ({ ...next(last?.key === key ? last : undefined), key }));
    };
    const show = (value: Value): void =>
      settle((own) => (own?.isWhole ? own : { value, error: undefined, isWhole: false }));
    const once = async (): Promise<void> => {
      const start = performance.now();
      try {
        const value = await load(show, stop.signal);
        settle(() => ({ value, error: undefined, isWhole: true }));
      } catch (error) {
        settle((own) => ({ value: undefined, isWhole: false, ...own, error: messageOf(error) }));
      }
      if (!isLive || stop.signal.aborted) return;
      timer = setTimeout(
        () => void once(),
        Math.max(MIN_PAUSE_MS, PAUSE_FACTOR * (performance.now() - start)),
      );
    };
    void once();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key, isLive]);
  return state?.key === key ? state : { value: undefined, error: undefined };
}
