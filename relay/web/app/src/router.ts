import { signal } from "@preact/signals";

/** A page is a URL fragment: `#/sessions/ID?x=1` has the path ["sessions", "ID"]. */
export interface Route {
  path: string[];
  query: URLSearchParams;
}

function read(): Route {
  const [path = "", query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path: path.split("/").filter(Boolean).map(decode), query: new URLSearchParams(query) };
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

export const route = signal(read());
addEventListener("hashchange", () => (route.value = read()));

export function href(...path: string[]): string {
  return `#/${path.map(encodeURIComponent).join("/")}`;
}

export function go(...path: string[]) {
  location.hash = href(...path);
}

/** Like go, but leaves no trace of the present page in the history. */
export function replace(...path: string[]) {
  history.replaceState(null, "", href(...path));
  route.value = read();
}
