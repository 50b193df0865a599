import { createInterface, type Interface, type Key } from "node:readline";
import { Writable } from "node:stream";
import { styleText } from "node:util";
import { note } from "../terminal.ts";

export type Typed = { type: "line"; text: string } | { type: "interrupt" } | { type: "end" };

export interface Prompt {
  readonly text: string;
  /** The id of the approval that a line would answer. Without it, a line is a message. */
  readonly about?: string;
}

const { stdin, stderr } = process;
const bracketedPaste = { on: "\x1b[?2004h", off: "\x1b[?2004l" };

/**
 * The lines of a chat, from a terminal or a pipe. At a terminal a line answers only the prompt that it was typed at, so
 * what is typed ahead never approves a call that the person has not seen. A pipe's lines are taken in order.
 */
export class Keyboard implements Disposable {
  readonly isTerminal = stdin.isTTY === true && stderr.isTTY === true;
  readonly #readline: Interface;
  readonly #lines: { text: string; about: string | undefined; wasEchoed: boolean }[] = [];
  /** The earlier lines of a message that is pasted, or that goes on after a backslash. */
  #earlier: string[] = [];
  /** What had been typed of a message when an approval came. */
  #draft = { line: "", earlier: [] as string[] };
  #about: string | undefined;
  #isShown = false;
  #isPasting = false;
  #isInterrupted = false;
  #isClosed = false;
  #wake = () => {};

  constructor() {
    // Echo is held back while the agent has the screen.
    const output = new Writable({
      write: (chunk: Buffer, _, done) => {
        if (this.#isShown) stderr.write(chunk);
        done();
      },
    });
    Object.defineProperty(output, "columns", { get: () => stderr.columns });
    this.#readline = createInterface({
      input: stdin,
      output,
      terminal: this.isTerminal,
      crlfDelay: Infinity,
    })
      .on("line", (text) => this.#enter(text))
      .on("SIGINT", this.#interrupt)
      .on("close", () => {
        this.#isClosed = true;
        this.#wake();
      });
    process.on("SIGINT", this.#interrupt);
    if (!this.isTerminal) return;
    stderr.write(bracketedPaste.on);
    stdin.on("keypress", (_, { name }: Key) => {
      if (name?.startsWith("paste-")) this.#isPasting = name === "paste-start";
    });
  }

  [Symbol.dispose](): void {
    this.#readline.close();
    // An open pipe would keep the process alive.
    stdin.destroy();
    if (this.isTerminal) stderr.write(bracketedPaste.off);
  }

  /** What has been typed for this prompt, if anything. Without a prompt, no line is taken. */
  take(prompt: Prompt | undefined): Typed | undefined {
    if (this.#isInterrupted) {
      this.#isInterrupted = false;
      // What was typed ahead was meant for a turn that would end by itself.
      this.#lines.length = 0;
      return { type: "interrupt" };
    }
    const at = prompt ? this.#lines.findIndex(({ about }) => !stdin.isTTY || about === prompt.about) : -1;
    const [line] = at < 0 ? [] : this.#lines.splice(at, 1);
    if (line && this.isTerminal && !line.wasEchoed) note(line.text.replace(/^/gm, "> "), "bold");
    if (line) return { type: "line", text: line.text };
    // A pipe ends long before its last turn does.
    return this.#isClosed && (prompt || this.isTerminal) ? { type: "end" } : undefined;
  }

  /** Shows the prompt until something is typed, or until `other` resolves. */
  async wait<Other>(prompt: Prompt | undefined, other: Promise<Other>): Promise<Other | undefined> {
    const typed = new Promise<undefined>((resolve) => (this.#wake = () => resolve(undefined)));
    this.#turnTo(prompt?.about);
    if (prompt && this.isTerminal) this.#show(prompt.text);
    else if (prompt && stdin.isTTY) note(prompt.text);
    if (prompt && !this.#isClosed) this.#readline.resume();
    try {
      return await Promise.race([other, typed]);
    } finally {
      this.#hide();
    }
  }

  #turnTo(about: string | undefined): void {
    if (!this.isTerminal) this.#about = about;
    if (about === this.#about) return;
    if (this.#about === undefined) this.#draft = { line: this.#readline.line, earlier: this.#earlier };
    const { line, earlier } = about === undefined ? this.#draft : { line: "", earlier: [] };
    [this.#about, this.#earlier] = [about, earlier];
    this.#draw("", line);
  }

  #show(prompt: string): void {
    const { line } = this.#readline;
    // Readline must forget the rows of what it believes that it has drawn.
    this.#draw("", "");
    this.#isShown = true;
    this.#draw(this.#earlier.length > 0 ? "… " : styleText("bold", prompt, { stream: stderr }), line);
  }

  #hide(): void {
    if (!this.#isShown) return;
    const { line } = this.#readline;
    this.#draw("", "");
    this.#isShown = false;
    this.#draw("", line);
    if (this.#isClosed) stderr.write("\n");
  }

  #draw(prompt: string, line: string): void {
    if (this.#isClosed) return;
    Object.assign(this.#readline, { line, cursor: line.length }).setPrompt(prompt);
    this.#readline.prompt(true);
  }

  #enter(line: string): void {
    if (this.isTerminal && (this.#isPasting || line.endsWith("\\"))) {
      this.#earlier.push(this.#isPasting ? line : line.slice(0, -1));
      return this.#draw("… ", "");
    }
    const text = [...this.#earlier.splice(0), line].join("\n");
    this.#lines.push({ text, about: this.#about, wasEchoed: this.#isShown });
    this.#isShown = false;
    // A pipe is read no faster than its lines are used.
    if (!stdin.isTTY) this.#readline.pause();
    this.#turnTo(undefined);
    this.#wake();
  }

  readonly #interrupt = () => {
    this.#isInterrupted = true;
    this.#earlier = [];
    if (this.isTerminal) this.#draw("", "");
    this.#wake();
  };
}
