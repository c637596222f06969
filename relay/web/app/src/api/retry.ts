/**
 * Runs something again after a jittered, growing pause, or at once when the
 * network or the page comes back: a phone that wakes should not wait.
 */
export class Retry {
  private failures = 0;
  private waiting?: AbortController;

  later(again: () => void) {
    this.cancel();
    this.waiting = new AbortController();
    const { signal } = this.waiting;
    const fire = () => {
      this.cancel();
      again();
    };
    const pause = Math.min(250 * 2 ** this.failures++, 8000);
    const timer = setTimeout(fire, pause * (0.5 + Math.random() / 2));
    signal.addEventListener("abort", () => clearTimeout(timer));
    for (const event of ["online", "focus", "visibilitychange"]) globalThis.addEventListener?.(event, fire, { signal });
  }

  succeeded() {
    this.failures = 0;
  }

  cancel() {
    this.waiting?.abort();
  }
}
