// The web chat example, its server and its page, in the browser that CHROMIUM names.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { report } from "../app/common.ts";

const program = fileURLToPath(new URL("../examples/web-chat/server.mjs", import.meta.url));
const server = spawn(process.execPath, [program, "--port", "0"], { stdio: ["ignore", "pipe", "inherit"] });
process.on("exit", () => server.kill());
const [url] = await once(createInterface(server.stdout), "line");

await using browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const page = await browser.newPage();
const errors: Array<string> = [];
page.on("pageerror", ({ message }) => errors.push(message));
await page.goto(url);
await page.locator("#send:enabled").waitFor();
await page.getByLabel("Message").fill("Fix the total.");
await page.keyboard.press("Enter");
await page.locator('#status[data-status="Waiting for you"]').waitFor();
await page.reload();
await page.getByRole("button", { name: "Allow", exact: true }).click();
await page.locator('#status[data-status="Ready"]').waitFor();

const shown = {
  added: await page.locator(".diff .added").allTextContents(),
  outcomes: await page.locator(".outcome").allInnerTexts(),
  toolsDone: await page.locator(".tool.done").count(),
  answer: await page.locator(".agent").last().innerText(),
  errors,
};
server.kill("SIGTERM");
report({ "the web chat gets an edit approved, across a reload": { ...shown, exit: await once(server, "exit") } });
