import { chromium, type Page } from "playwright";
import { installProgram } from "../src/host/install.ts";
import { type Drover, startDrover } from "./contenders.ts";
import type { BenchModel, Turn } from "./model.ts";
import { heading, median, row } from "./report.ts";

const sizes = { small: 200, large: 20_000 };
const [openings, scrolledFrames, pixelsPerFrame] = [7, 600, 120];
const patienceMs = 60_000;
const list = "[aria-label=Conversation]";

interface Measured {
  readonly id: string;
  readonly events: number;
  readonly loaded: number[];
  readonly opened: number[];
  gaps: number[];
}

/** Turns of twelve steps: commands with output, an edit, and an answer in Markdown. */
function work(step: number): Turn {
  const call = (name: string, input: object) => ({ call: { name, input } });
  if (step % 12 === 11)
    return { text: `## Step ${step}\n\n${"- A **finding** about `notes.txt`, at some length.\n".repeat(5)}` };
  if (step % 12 === 0) return call("write", { file_path: "notes.txt", content: `step ${step}\nstate: open\n` });
  if (step % 12 === 6) return call("edit", { file_path: "notes.txt", old_string: "open", new_string: "closed" });
  return call("bash", { command: `seq -f 'step ${step}, line %g' ${1 + (step % 20)}` });
}

/** A session that has really run, until it had so many events. */
async function sessionOf(drover: Drover, wanted: number): Promise<{ id: string; events: number }> {
  const id = await drover.create("small");
  const stream = await drover.client.follow(id);
  let events = 0;
  while (events < wanted) {
    await drover.client.post("/v1/sessions/:session/events", {
      params: { session: id },
      body: { events: [{ type: "user.message", content: [{ type: "text", text: "Go on with the next part." }] }] },
    });
    for (let isIdle = false; !isIdle; events++) {
      const { value: event, done } = await stream.next();
      if (done || event.type === "session.error") throw new Error("A session failed.");
      isIdle = event.type === "session.status_idle";
    }
  }
  await stream.return(undefined);
  return { id, events };
}

/** The whole console is loaded anew, as from a link. */
async function loading(page: Page, url: string): Promise<number> {
  await page.goto("about:blank");
  await page.goto(url, { waitUntil: "commit" });
  return untilShown(page, "const began = 0");
}

/** From a list of sessions that has just been loaded, so the session page's code is still to be fetched. */
async function opening(page: Page, url: string, id: string): Promise<number> {
  await page.goto("about:blank");
  await page.goto(new URL("#/sessions", url).href);
  await page.locator(`a[href$="${id}"]`).waitFor();
  return untilShown(page, `const began = performance.now(); document.querySelector('a[href$="${id}"]').click()`);
}

/** The time from `began`, which `start` sets, to the frame in which the newest row is on screen. */
function untilShown(page: Page, start: string): Promise<number> {
  return page.evaluate(`(async () => {
    ${start};
    while (performance.now() < ${patienceMs}) {
      await new Promise((resolve) => requestAnimationFrame(resolve));
      const box = document.querySelector("${list}");
      const last = box && [...box.querySelectorAll("article")].at(-1);
      const isShown = last?.checkVisibility({ visibilityProperty: true }) && last.dataset.type === "text";
      if (isShown && box.scrollHeight - box.clientHeight - box.scrollTop < 8) return performance.now() - began;
    }
    throw new Error("The session did not open.");
  })()`);
}

/** The time between frames while scrolling back, which fetches older pages. At either end it turns round. */
function scrolling(page: Page): Promise<number[]> {
  return page.evaluate(`(async () => {
    const box = document.querySelector("${list}");
    const frame = () => new Promise((resolve) => requestAnimationFrame(resolve));
    const gaps = [];
    for (let step = -${pixelsPerFrame}, last = await frame(); gaps.length < ${scrolledFrames}; ) {
      box.scrollBy(0, step);
      if (box.scrollTop === 0 && box.textContent.startsWith("Started")) step = ${pixelsPerFrame};
      if (box.scrollHeight - box.clientHeight - box.scrollTop < 1) step = -${pixelsPerFrame};
      const now = await frame();
      gaps.push(now - last);
      last = now;
    }
    return gaps.sort((a, b) => a - b);
  })()`);
}

/** A session's page in Chromium, for a long session against a short one. */
export async function benchConsole(model: BenchModel): Promise<void> {
  const models = { small: { provider: "anthropic", id: "small", context_window: 16_000 } };
  await using drover = await startDrover(model.url, { models });
  const sessions: Measured[] = [];
  for (const size of [sizes.large, sizes.small]) {
    let step = 0;
    model.add((body) => (body.includes("You write the summary") ? { text: "## Goal\nGo on." } : work(step++)), "small");
    sessions.push({ ...(await sessionOf(drover, size)), loaded: [], opened: [], gaps: [] });
  }

  const program = "chromium-headless-shell";
  const executablePath = await installProgram({ program, apt: program }, process.env, console.log);
  await using browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu"],
    env: { PATH: process.env.PATH, HOME: drover.data },
  });
  const page = await browser.newPage({ viewport: { width: 1360, height: 860 } });
  const { url } = await drover.client.post("/drover/v1/sign_in_links");
  await page.goto(url);
  await page.locator("nav[aria-label=Sections]").waitFor();
  for (let round = 0; round < openings; round++)
    for (const session of sessions) {
      session.loaded.push(await loading(page, new URL(`#/sessions/${session.id}`, url).href));
      session.opened.push(await opening(page, url, session.id));
      if (round === openings - 1) session.gaps = await scrolling(page);
    }

  const compare = (label: string, figure: (session: Measured) => number | undefined) => {
    const [long = Number.NaN, short = Number.NaN] = sessions.map(figure);
    row(label, long, short, long / short);
  };
  heading("The console", "long session", "short one", "ratio");
  compare("Events", ({ events }) => events);
  compare("Loading the console at the session, median, ms", ({ loaded }) => median(loaded));
  compare("  the slowest, ms", ({ loaded }) => Math.max(...loaded));
  compare("Opening it from the list, median, ms", ({ opened }) => median(opened));
  compare("  the slowest, ms", ({ opened }) => Math.max(...opened));
  compare(`A frame, scrolling back ${pixelsPerFrame} px in each, median, ms`, ({ gaps }) => median(gaps));
  compare("  95th percentile, ms", ({ gaps }) => gaps[Math.floor(gaps.length * 0.95)]);
  compare("  the slowest, ms", ({ gaps }) => gaps.at(-1));
}
