import { ApiError, type WireError, unreachable } from "./error";

// Long enough for a prompt with pictures on a poor connection.
const patience = 120_000;

let whenSignedOut = () => {};

/** Names what happens when the relay no longer knows this browser. */
export function onUnauthorized(handler: () => void) {
  whenSignedOut = handler;
}

/** The address of an API route. It is relative to the page, so a sub-path works. */
export function endpoint(path: string): string {
  return new URL(`v1/${path}`, location.href).href;
}

/** Builds a path in which each value is one escaped segment. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function linkAddress(machine: string): string {
  return endpoint(path`machines/${machine}/link`).replace(/^http/, "ws");
}

async function request<T>(method: string, route: string, body?: unknown): Promise<T> {
  let response: Response, text: string;
  try {
    response = await fetch(endpoint(route), {
      method,
      headers: body === undefined ? {} : { "Content-Type": "application/json" },
      body: body === undefined ? undefined : JSON.stringify(body),
      cache: "no-store",
      // Under the page's no-referrer policy some browsers send "Origin: null".
      referrerPolicy: "same-origin",
      signal: AbortSignal.timeout(patience),
    });
    text = await response.text();
  } catch {
    throw unreachable();
  }
  if (response.ok) return (text ? JSON.parse(text) : undefined) as T;
  if (response.status === 401 && route !== "me") whenSignedOut();
  throw failure(response.status, text);
}

function failure(status: number, body: string): ApiError {
  try {
    const error = JSON.parse(body) as WireError;
    if (error.code && error.message) return new ApiError(error);
  } catch {
    // A proxy answered in the relay's place.
  }
  if (status >= 500) return unreachable();
  return new ApiError({ code: "internal", message: `the relay, or a proxy before it, answered with status ${status}` });
}

export const get = <T>(route: string) => request<T>("GET", route);
export const post = <T>(route: string, body: unknown = {}) => request<T>("POST", route, body);
export const remove = (route: string, body?: unknown) => request<void>("DELETE", route, body);
export const list = async <T>(route: string) => (await get<T[] | null>(route)) ?? [];
