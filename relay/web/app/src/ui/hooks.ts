import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { toast } from "../state/toasts";
import { sentence } from "../text/format";

export function messageOf(error: unknown): string {
  return sentence(error instanceof Error ? error.message : String(error));
}

export interface Loaded<T> {
  value?: T;
  error?: unknown;
  reload: () => void;
}

/**
 * Fetches a value, again whenever `fetcher` or `version` changes: wrap the
 * fetcher in useCallback. A reload keeps showing the old value meanwhile.
 */
export function useLoad<T>(fetcher: () => Promise<T>, version?: unknown): Loaded<T> {
  const [result, setResult] = useState<{ from?: unknown; value?: T; error?: unknown }>({});
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    let wanted = true;
    fetcher().then(
      (value) => wanted && setResult({ from: fetcher, value }),
      (error: unknown) => wanted && setResult((old) => ({ ...(old.from === fetcher && old), from: fetcher, error })),
    );
    return () => {
      wanted = false;
    };
  }, [fetcher, version, attempt]);
  const reload = useCallback(() => setAttempt((n) => n + 1), []);
  return result.from === fetcher ? { ...result, reload } : { reload };
}

export interface Action {
  busy: boolean;
  error?: unknown;
  run: (work: () => Promise<unknown>) => void;
}

/** Runs one piece of work at a time, so a double tap does it once, and keeps its failure. */
export function useAction(): Action {
  const running = useRef(false);
  const [state, setState] = useState<{ busy: boolean; error?: unknown }>({ busy: false });
  const run = async (work: () => Promise<unknown>) => {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    try {
      await work();
      setState({ busy: false });
    } catch (error) {
      setState({ busy: false, error });
    } finally {
      running.current = false;
    }
  };
  return { ...state, run: (work) => void run(work) };
}

/** For work that has no place of its own to show a failure. */
export function orToast(work: Promise<unknown>) {
  work.catch((error: unknown) => toast(messageOf(error), true));
}

export function useTitle(title: string) {
  useEffect(() => {
    document.title = `${title} · Farhand`;
  }, [title]);
}
