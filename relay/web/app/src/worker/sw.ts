// The service worker opens the console without a network and shows pushed
// notifications. It keeps the console's own files only, never an answer of the API.
declare const self: ServiceWorkerGlobalScope;
declare const SHELL_FILES: string[]; // from build.js

const scope = self.registration.scope;
// Relays under several paths of one host share the browser's caches.
const cachePrefix = `farhand ${scope} `;
const cacheName = cachePrefix + SHELL_FILES.join(" ");

self.addEventListener("install", (event) => {
  event.waitUntil(install());
});

self.addEventListener("activate", (event) => {
  event.waitUntil(activate());
});

self.addEventListener("fetch", (event) => {
  const { method, url } = event.request;
  if (method !== "GET") return;
  if (url.split(/[?#]/)[0] === scope) event.respondWith(page(event.request));
  else if (url.startsWith(`${scope}assets/`) || url === `${scope}icon.svg`) event.respondWith(asset(event.request));
});

self.addEventListener("push", (event) => {
  const { title, body, url, tag } = (event.data?.json() ?? {}) as Record<string, string | undefined>;
  event.waitUntil(self.registration.showNotification(title ?? "Farhand", { body, tag, icon: "icon-192.png", data: url }));
});

self.addEventListener("notificationclick", (event) => {
  event.notification.close();
  // Only the fragment counts, so a notification cannot lead away from the console.
  event.waitUntil(show(new URL(String(event.notification.data ?? ""), scope).hash));
});

async function install() {
  await (await caches.open(cacheName)).addAll([scope, "icon.svg", ...SHELL_FILES]);
  await self.skipWaiting();
}

async function activate() {
  const stale = (await caches.keys()).filter((name) => name.startsWith(cachePrefix) && name !== cacheName);
  await Promise.all(stale.map((name) => caches.delete(name)));
  await self.clients.claim();
}

// The relay's page wins, so that an upgrade shows at once.
async function page(request: Request): Promise<Response> {
  const response = await fetch(request).catch(() => Response.error());
  if (response.type !== "error" && response.status < 500) return response;
  return (await caches.match(scope, { cacheName })) ?? response;
}

async function asset(request: Request): Promise<Response> {
  const cache = await caches.open(cacheName);
  const kept = await cache.match(request, { ignoreVary: true });
  if (kept) return kept;
  const response = await fetch(request);
  // A full disk must not keep the file from the page.
  if (response.ok) await cache.put(request, response.clone()).catch(() => undefined);
  return response;
}

async function show(hash: string) {
  const windows = await self.clients.matchAll({ type: "window" });
  const open = windows.find((client) => client.url.startsWith(scope));
  if (!open) {
    await self.clients.openWindow(scope + hash);
    return;
  }
  open.postMessage({ navigate: hash });
  await open.focus();
}

export type {};
