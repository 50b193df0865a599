import { decodeJwt } from "jose";
import { offerClaims } from "../src/protocol/handoff.ts";
import { populate } from "./checkpoints.ts";
import { startDrover } from "./contenders.ts";
import { type BenchModel, count } from "./model.ts";
import { heading, row, timed } from "./report.ts";

const workspacePath = "/drover/v1/sessions/:session/workspace";

/** Each way of moving is timed until a call has run on the files at the other end. */
export async function benchHandoff(model: BenchModel): Promise<void> {
  const config = { egress: { allow_private: ["127.0.0.1"] } };
  await using there = await startDrover(model.url, config);
  await using here = await startDrover(model.url, config);
  const { keys } = (await (await fetch(`${here.url}/.well-known/jwks.json`)).json()) as { keys: { kid: string }[] };
  /** Each turn runs the command that its message gives. */
  const scripted = model.add((body) => {
    const commands = [...body.matchAll(/RUN (.*?) END/g)];
    const command = commands.at(-1)?.[1];
    return command && count(body, '"tool_result"') < commands.length
      ? { call: { name: "bash", input: { command } } }
      : {};
  });
  const run = async (drover: typeof here, session: string, command: string) => {
    if (!(await (await drover.ready(session, `RUN ${command} END`))())) throw new Error(`${command} failed.`);
  };

  heading("Moving a workspace", "ms", "ratio to tar", "KiB sent");
  for (const files of [5000, 20_000]) {
    const params = { session: await there.create(`anthropic/${scripted}`) };
    await run(there, params.session, populate(files));
    const measure = async (move: () => Promise<{ session: string; bytes: number }>) => {
      let sent = 0;
      const ms = await timed(async () => {
        const { session, bytes } = await move();
        await run(here, session, "ls d1/faa");
        sent = bytes;
      });
      return { ms, sent };
    };
    const tar = await measure(async () => {
      const session = await here.create(`anthropic/${scripted}`);
      const body = await (await there.client.fetch("GET", workspacePath, { params })).blob();
      await here.client.put(workspacePath, { params: { session }, body });
      return { session, bytes: body.size };
    });
    const show = (label: string, { ms, sent }: typeof tar) =>
      row(`${files} files: ${label}`, ms, ms / tar.ms, Math.round(sent / 1024));
    const handoff = async () => {
      const session = await here.create(`anthropic/${scripted}`);
      const body = { recipient: keys[0]?.kid ?? "" };
      const { offer } = await there.client.post("/drover/v1/sessions/:session/offers", { params, body });
      const taken = await here.client.post("/drover/v1/sessions/:session/handoffs", {
        params: { session },
        body: { offer },
      });
      return { session, bytes: taken.moved_bytes + offerClaims.parse(decodeJwt(offer)).trees.workspace.size };
    };
    show("a tar archive, down and up", tar);
    show("a first handoff", await measure(handoff));
    await run(there, params.session, "echo 1 >> d1/faa");
    show("another, after changing one file", await measure(handoff));
    const moved = await measure(async () => {
      const body = await (await there.client.fetch("GET", "/drover/v1/sessions/:session/export", { params })).blob();
      return { session: (await here.client.post("/drover/v1/session_imports", { body })).id, bytes: body.size };
    });
    show("export and import", moved);
  }
}
