import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import type { Json } from "../support/scripted/shapes.ts";

/** Made up, and put together here so that no scanner of repositories takes them for real. */
export const filler = (length: number) => "a1B2c3D4e5F6g7H8i9J0".repeat(10).slice(0, length);
export const githubToken = ["ghp", filler(36)].join("_");

export const choosing = (interceptors: Record<string, boolean>, more = {}) => ({
  agent: { drover: { interceptors }, ...more },
});

/** An operator's hook on loopback. */
export class Hook {
  url = "";
  readonly requests: { headers: IncomingHttpHeaders; text: string; body: Json }[] = [];
  /** What it returns is sent as JSON. If it returns nothing, the response is its own affair. */
  answer: (body: Json, response: ServerResponse) => unknown = () => ({ action: "pass" });
  readonly #server = createServer((request, response) => {
    void readText(request).then((text) => {
      const body = JSON.parse(text);
      this.requests.push({ headers: request.headers, text, body });
      const answer = this.answer(structuredClone(body), response);
      if (answer) response.end(JSON.stringify(answer));
    });
  });

  async start(): Promise<this> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/hook`;
    return this;
  }

  /** Answers so at one point, and passes at the others. */
  at(point: string, answer: Hook["answer"]): void {
    this.answer = (body, response) => (body.point === point ? answer(body, response) : { action: "pass" });
  }

  reset(): void {
    this.requests.length = 0;
    this.answer = () => ({ action: "pass" });
  }

  stop(): void {
    this.#server.close().closeAllConnections();
  }
}
