// The agent is the real Claude Code. The @@ directives script its model: see e2e/mockmodel.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { button, control, desktop, eventually, farhand, inspect, open, phone, scenario, sees, sessionOf, signedIn, world } from "./world";

const turns = (page: Page, n: number) => page.getByRole("log").getByText(/^(Done|Stopped)$/).nth(n - 1).waitFor();

async function prompt(page: Page, text: string) {
  await page.getByLabel("Prompt").fill(text);
  await button(page, "Send").click();
}

async function startClaude(page: Page, first: string) {
  await button(page, "New session").click();
  await page.getByLabel("Claude Code").check();
  await page.getByLabel("First prompt").fill(first);
  await button(page, "Start").click();
  await page.getByRole("log").waitFor();
}

const hostile = [
  "<script>document.title='ran'</script>",
  "<img src=x onerror=document.title='ran'> **bold** [click](javascript:document.title='ran')",
  `![picture](${world.control}/picture.png)`,
].join("\\n\\n");

scenario("a tool call is approved on a phone, and the conversation is resumed at the desk", async () => {
  const [desk, hand] = [await signedIn(desktop), await signedIn(phone)];
  await startClaude(desk, "Leave a mark\n@@sh echo approved > mark.txt");
  await sees(desk, "Run this command?");
  await inspect(desk, "agent-approval");
  await hand.getByRole("article").getByText("echo approved > mark.txt", { exact: true }).waitFor();
  await inspect(hand, "home-approval");
  assert.ok(!existsSync(join(world.project, "mark.txt")));
  await button(hand, "Allow").click();
  await sees(desk, "Allowed by alice");
  await turns(desk, 1);
  assert.equal(readFileSync(join(world.project, "mark.txt"), "utf8"), "approved\n");

  await prompt(desk, `@@write ${world.project}/denied.txt <i>one\u202etwo</i>`);
  await desk.getByRole("article").locator("ins", { hasText: "+<i>one\\u202etwo</i>" }).waitFor();
  await inspect(desk, "agent-diff");
  await button(desk, "Deny…").click();
  await desk.getByLabel("Why not").fill("use another file");
  await button(desk, "Deny").click();
  await turns(desk, 2);
  assert.ok(!existsSync(join(world.project, "denied.txt")));
  assert.match(await control("model"), /use another file/);

  await prompt(desk, `@@say ${hostile}`);
  await turns(desk, 3);
  const reply = desk.locator(".markdown").last();
  assert.match(await reply.innerText(), /^<script>document.title='ran'<\/script>\s+<img src=x onerror=document.title='ran'> bold click\s+\[image: picture\]$/);
  assert.deepEqual(await reply.locator(":not(p)").evaluateAll((elements) => elements.map(({ localName }) => localName)), ["strong", "a"]);

  const first = sessionOf(desk);
  await farhand("kill", first);
  await button(desk, "Resume").waitFor();
  await button(hand, "New session").click();
  await hand.getByLabel("Resume").check();
  await hand.getByRole("list", { name: "Past conversations" }).waitFor();
  await inspect(hand, "resume");
  await hand.getByRole("list", { name: "Past conversations" }).getByRole("button").first().click();
  await sees(hand, "Resumed");
  assert.notEqual(sessionOf(hand), first);
  await prompt(hand, "@@history");
  await hand.locator(".markdown", { hasText: "history: sh echo approved > mark.txt" }).waitFor();
  await farhand("kill", sessionOf(hand));
});

scenario("an agent takes a prompt typed offline once, a picture, answers, Stop, a mode and a grant", async () => {
  const page = await signedIn(phone);
  await startClaude(page, "");
  await sees(page, "Claude Code is ready");
  await inspect(page, "agent-empty");
  const id = sessionOf(page);

  await eventually("the service worker", () => page.evaluate(() => !!navigator.serviceWorker.controller));
  await control("cut");
  await prompt(page, "typed in a tunnel");
  await sees(page, /^Pending$/);
  await inspect(page, "agent-pending");
  await page.reload();
  await sees(page, "The relay cannot be reached");
  await inspect(page, "unreachable");
  // The relay gets the prompt, and its answer is lost.
  let sent = 0;
  await page.context().route("**/prompt", async (route) => {
    if (sent++ > 0) return route.continue();
    await route.fetch({ timeout: 0 });
    await route.abort();
  });
  await control("mend");
  await turns(page, 1);
  await page.locator(".pending").waitFor({ state: "detached" });
  assert.ok(sent > 0);

  await page.locator("input[type=file]").setInputFiles({ name: "screenshot.png", mimeType: "image/png", buffer: await page.screenshot() });
  await page.getByAltText("Attachment 1").waitFor();
  const questions = [{ question: "Which colour?", header: "Colour", multiSelect: false, options: ["Teal", "Amber"].map((label) => ({ label, description: `Paint it ${label}` })) }];
  await prompt(page, `@@tool AskUserQuestion ${JSON.stringify({ questions })}`);
  await page.getByRole("radio", { name: "Amber" }).check();
  await inspect(page, "agent-question");
  await button(page, "Answer").click();
  await turns(page, 2);
  await page.locator(".markdown", { hasText: /done: .*Amber/ }).waitFor();
  assert.match(await control("model"), /media_type\\":\\"image\/png/);
  const events = (await farhand("logs", "--json", id)).split("\n").map((line) => JSON.parse(line) as { type: string; text?: string });
  assert.equal(events.filter(({ type, text }) => type === "prompt" && text === "typed in a tunnel").length, 1);

  await Promise.all([page.waitForResponse("**/mode"), page.getByLabel("Mode").selectOption("plan")]);
  await prompt(page, "@@hang");
  await page.locator(".markdown", { hasText: "tick" }).waitFor();
  await button(page, "Stop").click();
  await sees(page, /^Stopped$/);

  await eventually("plan mode", async () => (await page.getByLabel("Mode").inputValue()) === "plan");
  const planFile = /\/[\w./-]+\/\.claude\/plans\/[\w-]+\.md/.exec((JSON.parse(await control("model")) as string[]).findLast((body) => body.includes("@@hang")) ?? "");
  await prompt(page, `@@write ${planFile?.[0]} ## Steps\n@@tool ExitPlanMode {}`);
  await page.getByRole("article").getByRole("heading", { name: "Steps" }).waitFor();
  await inspect(page, "agent-plan");
  await button(page, "Allow").click();
  await turns(page, 4);

  await button(page, "Session actions").click();
  await inspect(page, "actions");
  await button(page, "Restart with a grant").click();
  await page.getByLabel("git", { exact: true }).check();
  await inspect(page, "restart");
  await button(page, "Restart").click();
  await sees(page, "Resumed");
  const listed = JSON.parse(await farhand("ls", "--json")) as { id: string; grants: string[] }[];
  assert.deepEqual(listed.find((session) => session.id === sessionOf(page))?.grants, ["git"]);
  await farhand("kill", sessionOf(page));
  await open(page, "sessions", id);
  await sees(page, "typed in a tunnel");
});
