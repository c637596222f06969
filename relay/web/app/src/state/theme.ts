import { computed, effect, signal } from "@preact/signals";
import { load, save } from "./storage";

export type Theme = "system" | "light" | "dark";

const query = matchMedia("(prefers-color-scheme: dark)");
const systemDark = signal(query.matches);
query.addEventListener("change", () => (systemDark.value = query.matches));

export const theme = signal(load<Theme>("theme") ?? "system");
export const dark = computed(() => (theme.value === "system" ? systemDark.value : theme.value === "dark"));

effect(() => {
  save("theme", theme.value);
  document.documentElement.dataset.theme = dark.value ? "dark" : "light";
  for (const meta of document.querySelectorAll<HTMLMetaElement>("meta[name=theme-color]")) {
    meta.content = dark.value ? "#111214" : "#f7f7f5";
  }
});
