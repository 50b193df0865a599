import { readBounded } from "../net/bounded.ts";
import type { Outbound } from "../net/fetch.ts";
import { signed } from "../net/webhook-signature.ts";
import { randomText } from "../protocol/ids.ts";
import type { Point } from "../protocol/interception.ts";
import { limits } from "../protocol/limits.ts";
import type { AddedConfig } from "./config.ts";
import type { Scene } from "./interceptors.ts";

export interface HookParts {
  readonly outbound: Pick<Outbound, "fetch">;
  readonly env: NodeJS.ProcessEnv;
}

/** Posts each subject to the operator's address, once, and returns the body of the answer. */
export function hookOf({ name, url = "", secret_env, token_env }: AddedConfig, { outbound, env }: HookParts) {
  const token = token_env && requireVariable(env, token_env);
  const secret = secret_env && requireVariable(env, secret_env);

  return async (point: Point, subject: unknown, scene: Scene): Promise<string> => {
    const { session, settings, marks, resultMarks, signal } = scene;
    const body = JSON.stringify({
      interceptor: name,
      point,
      tenant: session.tenant,
      session_id: session.id,
      agent: { id: settings.agent.id, name: settings.agent.name },
      end_user: settings.owner.end_user,
      purpose: settings.purpose ?? null,
      marks,
      result_marks: resultMarks,
      subject,
    });
    const headers = {
      "content-type": "application/json",
      ...(token && { authorization: `Bearer ${token}` }),
      ...(secret && signed(`msg_${randomText(24)}`, body, [secret])),
    };
    // A redirect would carry the conversation to an address that the operator did not choose.
    const response = await outbound.fetch(url, { method: "POST", headers, body, signal, redirect: "manual" });
    if (response.status === 204) return JSON.stringify({ action: "pass" });
    if (response.status !== 200) throw new Error(`it answered ${response.status}`);
    return (await readBounded(response, limits.interceptorAnswerBytesMax)).toString();
  };
}

function requireVariable(env: NodeJS.ProcessEnv, variable: string): string {
  const value = env[variable]?.trim();
  if (!value) throw new Error(`${variable} is not set`);
  if (/[^ -~]/.test(value)) throw new Error(`${variable} must be printable ASCII`);
  return value;
}
