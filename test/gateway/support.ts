import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll } from "vitest";
import { onLoopback } from "../support/network.ts";
import { ofType, toolset } from "../support/rig.ts";

export const reachesLoopback = { config: { egress: { allow_private: ["127.0.0.1", "localhost"] } } };
export const auto = { type: "auto" };
export const autoToolset = { ...toolset, default_config: { permission_policy: auto } };
export const ruled = (name: string, rules: object) => ({ ...toolset, configs: [{ name, drover: { rules } }] });

export const usesOf = (events) => events.filter(({ type }) => type.endsWith("tool_use"));
export const useOf = (events) => usesOf(events).at(-1);
export const stopOf = (events) => ofType(events, "session.status_idle").at(-1);
export const confirm = (tool_use_id: string, result = "allow") => ({
  type: "user.tool_confirmation",
  tool_use_id,
  result,
});
export const answer = (id: string, said: string) => ({
  type: "user.custom_tool_result",
  custom_tool_use_id: id,
  content: [{ type: "text", text: said }],
});

/** The outside world, on loopback: endpoints that keep what they are sent. */
export function sharedWorld() {
  const endpoints = new Map();
  const server = createServer((request, response) => {
    void text(request).then(async (body) => {
      const endpoint = endpoints.get(request.url?.split(/[/?]/)[1]);
      endpoint.received.push({ method: request.method, url: request.url, headers: request.headers, body });
      const reply = await endpoint.respond(endpoint.received.length, body);
      const { status = 200, headers = {}, body: content = "" } = typeof reply === "string" ? { body: reply } : reply;
      response.writeHead(status, { "content-type": "text/plain", ...headers }).end(content);
    });
  });
  let listening;
  beforeAll(async () => void (listening = await onLoopback(server)));
  afterAll(() => listening[Symbol.dispose]());

  function endpoint(respond = (_count, _body): unknown => "ok", host = "127.0.0.1") {
    const name = `e${endpoints.size}`;
    const made = { url: `http://${host}:${listening.port}/${name}`, received: [], respond };
    endpoints.set(name, made);
    return made;
  }
  return { endpoint };
}

export const httpTool = (name: string, url: string, more = {}) => ({
  name,
  description: name,
  method: "POST",
  url,
  input_schema: { type: "object", properties: { to: { type: "string" }, text: { type: "string" } } },
  ...more,
});
