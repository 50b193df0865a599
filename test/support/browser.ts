import { mkdirSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import { type Browser, type BrowserContext, chromium, type Page } from "playwright";
import { expect as playwrightExpect } from "playwright/test";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { hostLimits, installProgram } from "../../src/host/install.ts";
import { cleanEnv, scratchFolder } from "./processes.ts";
import type { Rig } from "./rig.ts";
import { apiKey } from "./server-process.ts";

const patienceMs = 90_000;

/** Assertions on a page, which wait until they hold. */
export const eventually = playwrightExpect.configure({ timeout: patienceMs });

const desktop = { width: 1360, height: 860 };
const phone = { width: 390, height: 800 };

async function launchChromium(): Promise<Browser> {
  const program = "chromium-headless-shell";
  const executablePath = await installProgram({ program, apt: program }, process.env, console.log);
  return chromium.launch({
    executablePath,
    // A page is closed before optimising its code has paid.
    args: ["--disable-gpu", "--js-flags=--max-opt=1"],
    env: cleanEnv(scratchFolder()) as Record<string, string>,
  });
}

/** Debian's Chromium. A script error, or a request to anything but loopback, fails the test. */
export class Tabs {
  readonly #rig: Rig;
  readonly #contexts: BrowserContext[] = [];
  readonly #faults: string[] = [];
  browser!: Browser;

  constructor(rig: Rig) {
    this.#rig = rig;
  }

  /** A tab of a browser that has never been signed in. */
  async blank(): Promise<Page> {
    const context = await this.browser.newContext({ viewport: desktop, reducedMotion: "reduce" });
    this.#contexts.push(context);
    context.setDefaultTimeout(patienceMs);
    context.on("weberror", (error) => this.#faults.push(`${error.error().stack}`));
    context.on("console", (line) => /Content Security Policy/.test(line.text()) && this.#faults.push(line.text()));
    context.on("request", (request) => {
      if (!/^(data:|blob:|https?:\/\/(127\.|localhost))/.test(request.url())) this.#faults.push(request.url());
    });
    return context.newPage();
  }

  /** The console at a path such as `/sessions`, signed in with a key. */
  async open(path: string, key = apiKey): Promise<Page> {
    const page = await this.blank();
    await page.goto(`${this.#rig.server.url}/#${path}`);
    await page.getByLabel("Your API key").fill(key);
    await page.keyboard.press("Enter");
    await page.locator("nav[aria-label=Sections]").waitFor();
    return page;
  }

  async close(): Promise<void> {
    for (const context of this.#contexts.splice(0)) await context.close();
    expect(this.#faults.splice(0), "faults in the browser").toEqual([]);
  }
}

/** One browser for all the tests of a file. */
export function sharedTabs(rig: Rig): Tabs {
  const tabs = new Tabs(rig);
  beforeAll(async () => void (tabs.browser = await launchChromium()), hostLimits.installMs);
  afterEach(() => tabs.close());
  afterAll(() => tabs.browser.close());
  return tabs;
}

/**
 * Checks the page with axe, light on a desktop and dark on a phone, where nothing may stick out sideways. With
 * `SCREENSHOTS` set to a folder, it also saves each theme at each width there.
 */
export async function expectAccessible(page: Page, name: string): Promise<void> {
  const folder = process.env.SCREENSHOTS;
  const views = [
    { colorScheme: "dark", size: phone, isChecked: true },
    { colorScheme: "light", size: phone },
    { colorScheme: "dark", size: desktop },
    { colorScheme: "light", size: desktop, isChecked: true },
  ] as const;
  for (const { colorScheme, size, isChecked } of views.map((view) => ({ isChecked: false, ...view }))) {
    if (!isChecked && !folder) continue;
    const view = `${name}-${colorScheme}-${size === phone ? "phone" : "desktop"}`;
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    await eventually(page.locator("html")).toHaveAttribute("data-mantine-color-scheme", colorScheme);
    await eventually(page.getByRole("status", { name: "Loading" })).toHaveCount(0);
    if (folder) {
      mkdirSync(folder, { recursive: true });
      await page.waitForTimeout(300);
      await page.screenshot({ path: join(folder, `${view}.png`), animations: "disabled" });
    }
    if (!isChecked) continue;
    await eventually.poll(() => page.evaluate(overflow), { message: `${view} is wider than the screen` }).toBe(0);
    // A colour that is still fading in has no contrast yet, so a finding counts only if it stays.
    await eventually.poll(() => violationsOf(page), { message: view }).toEqual([]);
  }
}

const overflow = `Math.max(...[...document.querySelectorAll("html, main, main > *")].map((box) => box.scrollWidth - box.clientWidth))`;

async function violationsOf(page: Page): Promise<string[]> {
  // Loading axe costs more than a run of it, so a page gets it once.
  if (!(await page.evaluate("'axe' in window"))) await page.evaluate(`${axe.source}; undefined`);
  const violations = await page.evaluate<axe.Result[]>(
    "axe.run({ resultTypes: ['violations'] }).then(({ violations }) => violations)",
  );
  return violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html} ${failureSummary}`));
}
