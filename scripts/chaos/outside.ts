import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { count, startModel } from "../../bench/model.ts";
import type { Dice } from "./dice.ts";

const stepsPerTask = 4;
export const lastMessage = "Task: show what has run.";

/**
 * The world outside the cluster: a model, and a witness that each command calls. A command's token is new with each
 * reply, so one that is seen twice has run twice. A sandbox's own files could not tell, as they go back with a rebuild.
 */
export async function startOutside(dice: Dice, thinkMs: number) {
  const witnessed: string[] = [];
  const witness = createServer((request, response) => {
    witnessed.push(request.url?.slice(1) ?? "");
    response.writeHead(204).end();
  });
  await once(witness.listen(0, "127.0.0.1"), "listening");
  const witnessUrl = `http://127.0.0.1:${(witness.address() as AddressInfo).port}`;

  const model = await startModel();
  let tokens = 0;
  const id = model.add((body) => {
    const task = body.slice(body.lastIndexOf("Task: "));
    const step = count(task, '"tool_result"');
    if (task.startsWith(lastMessage))
      return step > 0 ? {} : { call: { name: "bash", input: { command: "touch ran; cat ran" } } };
    const afterMs = dice.between(0, thinkMs);
    if (step >= stepsPerTask) return { afterMs };
    const token = `token-${++tokens}`;
    const command = `curl -fsS --noproxy '' ${witnessUrl}/${token} && echo ${token} >> ran && sleep ${dice.between(0, 4) / 10}`;
    return { afterMs, call: { name: "bash", input: { command } } };
  });

  return {
    modelUrl: model.url,
    model: `anthropic/${id}`,
    witnessed,
    [Symbol.dispose](): void {
      model[Symbol.dispose]();
      witness.close().closeAllConnections();
    },
  };
}
