import { signal } from "@preact/signals";
import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";
import { toast } from "../state/toasts";
import { relativeTime } from "../text/format";
import { Icon, type IconName } from "./icon";

interface ButtonProps {
  kind?: "primary" | "danger" | "quiet";
  icon?: IconName;
  /** The name of a button that shows only its icon. */
  label?: string;
  submit?: boolean;
  busy?: boolean;
  disabled?: boolean;
  /** Takes the focus when it appears, in place of a control that went away. */
  focused?: boolean;
  onClick?: () => void;
  children?: ComponentChildren;
}

const takeFocus = (element: HTMLElement | null) => queueMicrotask(() => element?.focus());

export function Button({ kind, icon, label, submit, busy, disabled, focused, onClick, children }: ButtonProps) {
  return (
    <button
      ref={focused ? takeFocus : undefined}
      type={submit ? "submit" : "button"}
      class={`button ${kind ?? ""} ${children ? "" : "square"}`}
      aria-label={label}
      title={label}
      aria-busy={busy}
      disabled={disabled}
      onClick={onClick}
    >
      {busy ? <span class="spinner" /> : icon && <Icon name={icon} />}
      {children}
    </button>
  );
}

export function Form({ onSubmit, children }: { onSubmit: () => void; children: ComponentChildren }) {
  return (
    <form
      class="stack"
      onSubmit={(event) => {
        event.preventDefault();
        onSubmit();
      }}
    >
      {children}
    </form>
  );
}

interface FieldProps {
  label: string;
  value: string;
  onInput: (value: string) => void;
  hint?: string;
  placeholder?: string;
  required?: boolean;
  /** "word" is for names and commands, which a phone must not correct. */
  kind?: "word" | "prose" | "secret" | "code";
}

export function Field({ label, value, onInput, hint, placeholder, required, kind = "word" }: FieldProps) {
  const id = useId();
  const shared = {
    id,
    value,
    placeholder,
    required,
    "aria-describedby": hint && `${id}-hint`,
    onInput: (event: { currentTarget: { value: string } }) => onInput(event.currentTarget.value),
  };
  const verbatim = { autocapitalize: "off", autocorrect: "off", spellcheck: false } as const;
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {kind === "prose" && <textarea {...shared} rows={3} />}
      {kind === "word" && <input {...shared} {...verbatim} type="text" autocomplete="off" />}
      {kind === "secret" && <input {...shared} type="password" autocomplete="off" />}
      {kind === "code" && <input {...shared} type="text" inputMode="numeric" autocomplete="one-time-code" />}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

interface ChoiceProps<T> {
  label: string;
  value: T;
  options: readonly (readonly [value: T, text: string])[];
  onChange: (value: T) => void;
}

export function Select<T extends string>({ label, value, options, onChange, bare }: ChoiceProps<T> & { bare?: boolean }) {
  return (
    <label class={bare ? "bare-select" : "field"}>
      <span class={bare ? "sr-only" : ""}>{label}</span>
      <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value as T)}>
        {options.map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

export function Segments<T extends string>({ label, value, options, onChange }: ChoiceProps<T>) {
  const name = useId();
  return (
    <div class="segments" role="radiogroup" aria-label={label}>
      {options.map(([option, text]) => (
        <label key={option}>
          <input type="radio" name={name} checked={option === value} onChange={() => onChange(option)} />
          {text}
        </label>
      ))}
    </div>
  );
}

export type Tone = "good" | "warn" | "bad" | "neutral";

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>;
}

/** The time, to within a few seconds. */
export const now = signal(Date.now());
setInterval(() => (now.value = Date.now()), 10_000);

export function Time({ at }: { at: string }) {
  const date = new Date(at);
  return (
    <time dateTime={at} title={date.toLocaleString()}>
      {relativeTime(date.getTime(), Math.max(now.value, Date.now()))}
    </time>
  );
}

export async function copy(text: string) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied");
  } catch {
    toast("This browser does not let the page copy. Select the text and copy it yourself.", true);
  }
}
