import type { ComponentChildren } from "preact";
import { ApiError } from "../api/error";
import { dismiss, toasts } from "../state/toasts";
import { sentence } from "../text/format";
import { Button, type Tone } from "./controls";
import { type Loaded, messageOf } from "./hooks";
import { Icon, type IconName } from "./icon";

export function Empty({ icon, title, children }: { icon: IconName; title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <span class="tile large">
        <Icon name={icon} />
      </span>
      <h3>{title}</h3>
      {children}
    </div>
  );
}

export function Skeleton({ rows = 3 }: { rows?: number }) {
  return (
    <div class="skeleton" role="status" aria-label="Loading">
      {Array.from({ length: rows }, (_, i) => (
        <div key={i} />
      ))}
    </div>
  );
}

export function Notice({ tone = "neutral", icon = "alert", children }: { tone?: Tone; icon?: IconName; children: ComponentChildren }) {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon name={icon} />
      <div>{children}</div>
    </div>
  );
}

/** An error's cause and, where the relay gave one, its fix. Nothing if there is no error. */
export function Failure({ error }: { error: unknown }) {
  if (!error) return null;
  return (
    <Notice tone="bad">
      <p>{messageOf(error)}</p>
      {error instanceof ApiError && error.hint && <p class="hint">{sentence(error.hint)}</p>}
    </Notice>
  );
}

/** Shows a fetched value, or that it is on its way, or why it did not come. */
export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children: (value: T) => ComponentChildren }) {
  if (loaded.value !== undefined) return <>{children(loaded.value)}</>;
  if (!loaded.error) return <Skeleton />;
  return (
    <div class="empty" role="alert">
      <span class="tile large bad">
        <Icon name="alert" />
      </span>
      <h3>This could not be loaded</h3>
      <p>{messageOf(loaded.error)}</p>
      <Button onClick={loaded.reload}>Try again</Button>
    </div>
  );
}

export function Toasts() {
  return (
    <div class="toasts" aria-live="polite">
      {toasts.value.map((shown) => (
        <div key={shown.text} class="toast">
          <Icon name={shown.failed ? "alert" : "check"} />
          <span>{shown.text}</span>
          {shown.failed && <Button kind="quiet" icon="close" label="Dismiss" onClick={() => dismiss(shown)} />}
        </div>
      ))}
    </div>
  );
}
