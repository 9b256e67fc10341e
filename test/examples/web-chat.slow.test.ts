import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { type Browser, chromium, type Page } from "playwright-core";
import { afterAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { page as fallback } from "../../examples/web-chat/page.mjs";
import { createMemoryTranscriptStore } from "../../src/index.ts";
import { scriptedModelBackend } from "../../src/testing.ts";
import { serve } from "../entrypoints/http/client.ts";
import { bundle } from "../support/bundle.ts";
import { needs } from "../support/needs.ts";
import { gate } from "../support/sessions.ts";
import { tempDir } from "../support/temp.ts";

const example = new URL("../../examples/web-chat/", import.meta.url);
const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .map((directory) => join(directory, "chromium"))
  .find(existsSync);

let browser: Browser | undefined;
beforeEach(async (context) => {
  needs(context, executablePath !== undefined, "chromium");
  browser ??= await chromium.launch({ executablePath });
});
afterAll(() => browser?.close());

/** Opens the page and sends a first message. An uncaught error in the page fails the test. */
async function chat(url: string, message: string) {
  const page = await browser!.newPage({ viewport: { width: 1120, height: 730 }, deviceScaleFactor: 1.5 });
  const errors: Array<Error> = [];
  page.on("pageerror", (error) => errors.push(error));
  onTestFinished(async () => {
    await page.close();
    expect(errors).toEqual([]);
  });
  await page.goto(url);
  await say(page, message);
  return page;
}

async function say(page: Page, message: string) {
  await page.locator("#send:enabled").waitFor();
  await page.getByLabel("Message").fill(message);
  await page.keyboard.press("Enter");
}

const linkOf = ({ server }: Awaited<ReturnType<typeof serve>>) => `${server.url}/#token=${server.token}`;
const status = (page: Page, text: string) => page.locator(`#status[data-status="${text}"]`).waitFor();
const button = (page: Page, name: string) => page.getByRole("button", { name, exact: true });

test("a reload in the middle of an approval shows the same card and text, and answering finishes the turn", async () => {
  const program = bundle(new URL("server.mjs", example));
  cpSync(new URL("public", example), join(dirname(program), "public"), { recursive: true });
  const scratch = tempDir();
  const server = spawn(process.execPath, [program, "--port", "0"], {
    env: { PATH: process.env.PATH, HOME: tempDir(), TMPDIR: scratch },
    stdio: ["ignore", "pipe", "inherit"],
  });
  onTestFinished(() => void server.kill("SIGKILL"));
  const [url] = await once(createInterface(server.stdout), "line");

  const page = await chat(url, "The cart total is wrong when I buy two of something. Can you fix it?");
  const shown = async () => {
    await status(page, "Waiting for you");
    return { main: await page.locator("main").innerText(), card: await page.locator(".card").innerHTML() };
  };
  const before = await shown();
  expect(before.main).toContain("There are two bugs");
  expect(await page.locator(".diff .added").allInnerTexts()).toContain("+  return Math.max(0, sum - discount);");
  await page.reload();
  expect(await shown()).toEqual(before);
  // Set to docs/web-chat.png to renew the README's picture.
  if (process.env.TURNWISE_SCREENSHOT) await page.screenshot({ path: process.env.TURNWISE_SCREENSHOT });

  const sessionId = page.url().split("#session=")[1]!;
  const root = readdirSync(scratch).find((name) => name.startsWith("turnwise-web-chat-"))!;
  const cart = () => readFileSync(join(scratch, root, sessionId, "cart.js"), "utf8");
  expect(cart()).not.toContain("quantity");
  await button(page, "Allow").click();
  await status(page, "Ready");
  expect(cart()).toContain("quantity");
  expect(await page.locator(".agent").last().innerText()).toContain("the end of the script");
  expect(await page.locator(".tool.done").count()).toBe(3);

  const [origin, token] = url.split("#token=");
  const response = await fetch(`${origin}sessions/${sessionId}`, { headers: { authorization: `Bearer ${token}` } });
  const { costUsd, lastTurn } = (await response.json()) as any;
  expect(lastTurn.status).toBe("completed");
  expect(costUsd).toBeGreaterThan(0);
  expect(await page.locator("#cost").innerText()).toBe(`$${costUsd.toFixed(4)}`);

  server.kill("SIGTERM");
  expect(await once(server, "exit")).toEqual([0, null]);
});

test("markup from the person, the model or a file stays text", async () => {
  const markup = '<img src=x><i id="made">&amp;</i>';
  const write = { name: "Write", input: { file_path: "<i>.txt", content: `${markup}\u202E\n` } };
  const ask = { name: "AskUser", input: { question: markup, choices: [markup, "No"] } };
  const backend = scriptedModelBackend([{ thinking: markup, text: markup, tool: write }, { tool: ask }, "Done"], {
    allowUnsandboxed: true,
  });
  const page = await chat(linkOf(await serve([], { backend, fallback })), markup);
  await button(page, "Deny").click();
  await button(page, markup).click();
  await status(page, "Ready");

  for (const selector of ["h1", "nav span", ".user", ".thinking", ".agent"]) {
    expect(await page.locator(selector, { hasText: markup }).innerText()).toBe(markup);
  }
  expect(await page.locator(".diff .added").innerText()).toBe(`+${markup}\\u{202e}`);
  expect(await page.locator(".outcome").allInnerTexts()).toEqual(["Denied", "Answered"]);
  expect(await page.locator("img, i").count()).toBe(0);
  expect(await page.locator("#cost").innerText()).toBe("Cost unknown");
});

test("text streams in, a reset takes it back, and Stop ends the turn", async () => {
  const { open, step } = gate();
  const reset = { emit: { type: "stream_reset", round: 0, attempt: 1 } } as const;
  const api = await serve([[{ text: "First try" }, step, reset, { text: "Second try" }, { hang: true }]], { fallback });
  const page = await chat(linkOf(api), "Go");
  await page.getByText("First try").waitFor();
  open();
  await page.getByText("Second try").waitFor();
  await button(page, "Stop").click();
  await status(page, "Ready");
  expect(await page.locator("#transcript > *").allInnerTexts()).toEqual(["Go", "Second try", "Stopped."]);
});

test("the page rides out a restart of the server, and repeats nothing", async () => {
  const options = { fallback, token: "secret", transcriptStore: createMemoryTranscriptStore() };
  const first = await serve([[{ text: "Half" }, { hang: true }]], options);
  const page = await chat(linkOf(first), "One");
  await page.getByText("Half").waitFor();
  await first.server.close();
  await status(page, "Reconnecting");
  await serve(["Back"], { ...options, port: Number(new URL(first.server.url).port) });
  await status(page, "Ready");
  await say(page, "Two");
  await page.getByText("Back").waitFor();
  expect(await page.locator("#transcript > *").allInnerTexts()).toEqual(["One", "Half", "Stopped.", "Two", "Back"]);
});

test("without the token the page says what to do, and keeps the message", async () => {
  const page = await chat((await serve([], { fallback })).server.url, "Hello");
  await page.locator("#send:enabled").waitFor();
  await page.getByText("Open the link that the server printed.").waitFor();
  expect(await page.getByLabel("Message").inputValue()).toBe("Hello");
});
