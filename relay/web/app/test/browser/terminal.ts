import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { button, control, desktop, eventually, farhand, inspect, open, phone, scenario, sees, sessionOf, signedIn, visitor, world } from "./world";

const rows = async (page: Page) => (await page.locator(".xterm-rows > div").allTextContents()).map((row) => row.replaceAll("\u00a0", " ").trimEnd());
const shows = (page: Page, pattern: RegExp) => eventually(`${pattern} on the screen`, async () => (await rows(page)).some((row) => pattern.test(row)));
const live = (page: Page) => page.locator("[data-link=live]").waitFor();

function saved(name: string, content: string) {
  const file = join(world.project, name);
  return eventually(`${name} to hold ${content}`, () => existsSync(file) && readFileSync(file, "utf8") === content);
}

async function start(page: Page, command: string) {
  await button(page, "New session").click();
  await page.getByLabel("Command").fill(command);
  await inspect(page, "start");
  await button(page, "Start").click();
  await live(page);
}

/** Before and after a reload, the page shows the screen that the machine has. */
async function reloadsTheSame(page: Page) {
  const agrees = async () => (await rows(page)).join("\n").trim() === (await farhand("screen", sessionOf(page)));
  await eventually("the machine's screen", agrees);
  await page.reload();
  await live(page);
  await eventually("the machine's screen again", agrees);
}

// No swap file, no ruler and no timeout on Esc, so that the screen depends on the keys alone.
const vim = "vim -u NONE -i NONE -n --cmd 'set encoding=utf-8 nocp noesckeys showmode noruler noshowcmd'";

scenario("vim survives a reload and an outage, and replays once it has ended", async () => {
  const page = await signedIn(desktop);
  await button(page, "New session").click();
  await page.getByLabel("Command").fill("no-such-program");
  await button(page, "Start").click();
  await page.getByRole("alert").getByText("no-such-program").first().waitFor();
  await page.keyboard.press("Escape");

  // With no alternate screen, the text is still there at the end of the replay.
  await start(page, `${vim} --cmd 'set t_ti= t_te=' notes.txt`);
  await shows(page, /^~$/);
  await page.keyboard.type("ihello from afar");
  await shows(page, /^hello from afar$/);
  await shows(page, /INSERT/);
  await reloadsTheSame(page);

  await control("cut");
  await sees(page, "Reconnecting");
  await page.keyboard.type(", once");
  await inspect(page, "terminal-offline");
  await control("mend");
  await page.keyboard.press("Escape");
  await page.keyboard.type(":wq\n");
  await saved("notes.txt", "hello from afar, once\n");

  await sees(page, "Ended with status 0");
  await button(page, "Replay").click();
  await page.getByLabel("Position").fill("1000");
  await button(page, "Play").waitFor();
  await shows(page, /^"notes.txt".* written$/);
  await page.locator(".screen:not(.tall)").waitFor();
  await inspect(page, "replay");
});

scenario("a shell follows the window's size, copies and pastes, and can be shared", async () => {
  const page = await signedIn(desktop);
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await start(page, "");
  await page.keyboard.type("seq 20000; printf '\\033[38;2;200;60;0m%s\\033[m\\n' tinted$?\n");
  await shows(page, /^tinted0$/);
  // The terminal replaces its text's elements whenever it draws, and one that was replaced has no style or place.
  await eventually("the colour", async () => (await page.getByText("tinted0").evaluate((span) => getComputedStyle(span).color)) === "rgb(200, 60, 0)");

  const tall = (await rows(page)).length;
  await page.setViewportSize({ width: 1000, height: 600 });
  await eventually("fewer rows", async () => (await rows(page)).length < tall);
  await eventually("the shell to learn the size", async () => {
    const shown = await rows(page);
    if (shown[0]?.startsWith(`${shown.length} `)) return true;
    await page.keyboard.type("clear; stty size\n");
    return false;
  });

  await page.keyboard.type("clear; echo copied$?\n");
  await shows(page, /^copied0$/);
  await shows(page, /^[#$]$/);
  const word = await page.locator(".xterm-screen").boundingBox();
  await page.mouse.dblclick((word?.x ?? 0) + 10, (word?.y ?? 0) + 5);
  await page.keyboard.press("Control+Shift+C");
  await eventually("the clipboard", async () => (await page.evaluate(() => navigator.clipboard.readText())) === "copied0");
  await page.keyboard.type("echo ");
  await page.keyboard.press("Control+Shift+V");
  await shows(page, /echo copied0$/);
  await page.keyboard.type("-twice\n");
  await shows(page, /^copied0-twice$/);

  // A paste of several windows, whose link breaks on the way.
  await page.keyboard.type("stty -echo; echo ready$?; wc -c; stty echo\n");
  await shows(page, /ready0$/);
  await page.evaluate(() => {
    const clipboardData = new DataTransfer();
    clipboardData.setData("text/plain", `${"x".repeat(99)}\n`.repeat(5000));
    document.activeElement?.dispatchEvent(new ClipboardEvent("paste", { clipboardData }));
  });
  await control("cut");
  await control("mend");
  await page.keyboard.press("Control+d");
  await shows(page, /^500000$/);

  await button(page, "Session actions").click();
  await button(page, "Share").click();
  await button(page, "Create a link").click();
  const link = await page.getByText("#/share/").innerText();
  await inspect(page, "share");
  const guest = await visitor(phone);
  await guest.goto(link);
  await shows(guest, /^copied0-twice$/);
  await sees(guest, "view only");
  await eventually("the writer's size", async () => (await rows(guest)).length === (await rows(page)).length);
  assert.equal(await guest.getByRole("toolbar").count(), 0);
  await inspect(guest, "shared");
  await button(page, "Revoke").click();
  await sees(guest, "Sign in to Farhand");

  await page.keyboard.press("Escape");
  await button(page, "Session actions").click();
  await button(page, "End session").click();
  await button(page, "End session").click();
  await sees(page, /Ended (by|with)/);
});

scenario("on a phone, a composed word arrives once and the key bar reaches vim", async () => {
  const page = await signedIn(phone);
  await start(page, `${vim} phone.txt`);
  await shows(page, /^~$/);
  await page.keyboard.type("i");
  await shows(page, /INSERT/);
  const devtools = await page.context().newCDPSession(page);
  for (const text of ["に", "にほ", "にほん", "日本"]) await devtools.send("Input.imeSetComposition", { text, selectionStart: text.length, selectionEnd: text.length });
  await devtools.send("Input.insertText", { text: "日本" });
  await shows(page, /^日本$/);
  await button(page, "Tab").click();
  await page.keyboard.type("wrong");
  await button(page, "Ctrl").click();
  await page.keyboard.type("wright");
  await shows(page, /^日本 +right$/);
  await inspect(page, "terminal");
  await reloadsTheSame(page);

  await button(page, "Esc").click();
  await button(page, "Left").click();
  await page.keyboard.type("x:wq\n");
  await saved("phone.txt", "日本\trigt\n");
  await farhand("wait", sessionOf(page));

  const counted = await farhand("run", "-d", "-t", "laptop", "seq", "300");
  await farhand("wait", counted);
  await open(page, "sessions", counted);
  await page.locator("[data-link=ended]").waitFor();
  await shows(page, /^300$/);
  // On a busy machine a swipe can be slow enough to count as a long press.
  await eventually("the screen to scroll back", async () => {
    await devtools.send("Input.dispatchTouchEvent", { type: "touchStart", touchPoints: [{ x: 200, y: 200 }] });
    for (const y of [300, 400, 500]) await devtools.send("Input.dispatchTouchEvent", { type: "touchMove", touchPoints: [{ x: 200, y }] });
    await devtools.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
    return !(await rows(page)).includes("300");
  });
});
