import { signal } from "@preact/signals";

export interface Toast {
  text: string;
  failed: boolean;
}

export const toasts = signal<Toast[]>([]);

export function toast(text: string, failed = false) {
  const added = { text, failed };
  toasts.value = [...toasts.value.filter((t) => t.text !== text).slice(-2), added];
  setTimeout(() => dismiss(added), failed ? 10_000 : 3500);
}

export function dismiss(gone: Toast) {
  toasts.value = toasts.value.filter((t) => t !== gone);
}
