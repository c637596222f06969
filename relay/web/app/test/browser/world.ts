import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { promisify } from "node:util";
import { type Browser, type BrowserContextOptions, type Page, chromium } from "playwright-core";

type World = Record<"chromium" | "farhand" | "token" | "url" | "project" | "control" | "provider" | "screenshots", string>;

/** A relay, its admin alice, and her machine "laptop" with the real agents on a scripted model. */
export const world = JSON.parse(process.env.FARHAND_WORLD ?? "") as World;

/** A guard against hanging. It says nothing about speed. */
const patience = 120_000;

export const desktop = { viewport: { width: 1280, height: 800 } };
export const phone = { viewport: { width: 390, height: 844 }, isMobile: true, hasTouch: true };

// The omnibox's pages cost a second of CPU for each window. The flag replaces
// Playwright's own list, so the rest repeats what matters of that.
const unwantedFeatures = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,HttpsUpgrades,MediaRouter,OptimizationHints,PaintHolding,Translate";

let browser: Promise<Browser> | undefined;
let pages: Page[] = [];
let faults: string[] = [];

after(async () => (await browser)?.close());

/** A test after which no page may have thrown, broken its security policy or asked another origin. */
export function scenario(name: string, body: () => Promise<void>) {
  test(name, async () => {
    try {
      await body();
      assert.deepEqual(faults, []);
    } catch (error) {
      for (const [i, page] of pages.entries()) {
        await shoot(page, `failed-${name.slice(0, 20)}-${i}`).catch(() => undefined);
        console.log(page.url(), await page.locator("body").ariaSnapshot({ timeout: 10_000 }).catch(String), faults);
      }
      throw error;
    } finally {
      await Promise.all(pages.map((page) => page.context().unrouteAll({ behavior: "ignoreErrors" }).then(() => page.context().close())));
      await control("mend");
      pages = [];
      faults = [];
    }
  });
}

/** A browser that has never been here. */
export async function visitor(device: BrowserContextOptions): Promise<Page> {
  browser ??= chromium.launch({
    executablePath: world.chromium,
    timeout: patience,
    args: ["--disable-gpu", `--disable-features=${unwantedFeatures}`, "--host-resolver-rules=MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const context = await (await browser).newContext({ ...device, reducedMotion: "reduce" });
  context.setDefaultTimeout(patience);
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(String(error.stack)));
  page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  const expected = [world.url, world.provider, "data:", "blob:"];
  page.on("request", (request) => expected.some((start) => request.url().startsWith(start)) || faults.push(`asked for ${request.url()}`));
  pages.push(page);
  return page;
}

export async function signedIn(device: BrowserContextOptions): Promise<Page> {
  const [page, link] = await Promise.all([visitor(device), farhand("web")]);
  await page.goto(link);
  await page.getByRole("region", { name: "Machines" }).waitFor();
  return page;
}

/** Runs the CLI as alice, and gives what it printed. */
export function farhand(...args: string[]): Promise<string> {
  return farhandWith("", ...args);
}

export async function farhandWith(input: string, ...args: string[]): Promise<string> {
  const running = promisify(execFile)(world.farhand, args, { env: { ...process.env, FARHAND_TOKEN: world.token }, timeout: patience });
  running.child.stdin?.on("error", () => undefined).end(input);
  return (await running).stdout.trim();
}

/** "cut" breaks every link of the browser and refuses new ones until "mend". "model" lists the model's requests. */
export async function control(what: "cut" | "mend" | "model"): Promise<string> {
  return (await fetch(`${world.control}/${what}`, { headers: { Connection: "close" } })).text();
}

export async function eventually(what: string, happened: () => Promise<unknown> | unknown) {
  for (const deadline = Date.now() + patience; !(await happened()); await pause(150)) {
    assert.ok(Date.now() < deadline, `waited in vain for ${what}`);
  }
}

// Click it also on a phone: the browser times a tap, and on a busy machine may take it for a long press.
export const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });
export const sees = (page: Page, text: string | RegExp) => page.getByText(text).filter({ visible: true }).first().waitFor();
export const sessionOf = (page: Page) => page.url().split("/sessions/")[1] ?? "";

export async function open(page: Page, ...path: string[]) {
  await page.goto(`${world.url}#/${path.join("/")}`);
}

/** Checks that the page fits its screen and names its controls, and keeps a picture if asked to. */
export async function inspect(page: Page, name: string) {
  const found = await page.evaluate(() => {
    const wide = [...document.querySelectorAll("html, .scroller, dialog")].filter((box) => box.scrollWidth > box.clientWidth + 1);
    const nameless = [...document.querySelectorAll<HTMLInputElement>("a, button, input, select, textarea")].filter(
      (control) => !control.hidden && !control.ariaLabel && !control.labels?.length && !control.textContent?.trim(),
    );
    return [...wide, ...nameless].map((element) => element.outerHTML.slice(0, 100));
  });
  assert.deepEqual(found, [], name);
  await shoot(page, name);
}

async function shoot(page: Page, name: string) {
  if (!world.screenshots) return;
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    await pause(200);
    await page.screenshot({ path: join(world.screenshots, `${name}-${page.viewportSize()?.width}-${colorScheme}.png`) });
  }
}
