import type { CallerView, SignIn, SignInLink } from "../../protocol/console.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { timestamp } from "../../protocol/time.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { keyNames } from "../../store/identity/keys.ts";
import { route } from "../route.ts";
import { holderOf } from "./sign-ins.ts";

/** Otherwise a sign-in could renew itself for ever. */
function requireNoCookie({ signIn }: Caller): void {
  if (signIn?.kind === "cookie") throw new ApiError(403, "This route needs the key itself, and not a sign-in.");
}

export const consoleRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/caller",
    summary: "Say whose key or sign-in this request carries",
    async handle(call): Promise<CallerView> {
      const { store, tenant, actor, operator, scopes, agentIds = null } = call;
      const name = (await keyNames(store, tenant, [actor]))[actor] ?? actor;
      return { type: "caller", tenant, key_id: actor, name, operator, scopes, agent_ids: agentIds };
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/sign_in_links",
    summary: "Make a link that signs one browser in to the console",
    async handle(call): Promise<SignInLink> {
      requireNoCookie(call);
      const { url, expiresAt } = await call.signIns.link(holderOf(call), call.raw.request.url, call.now);
      return { type: "sign_in_link", url, expires_at: timestamp(expiresAt) };
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/sign_in",
    summary: "Exchange a key, or a link's code, for the console's cookie",
    async handle(call): Promise<SignIn> {
      requireNoCookie(call);
      const { token, expiresAt, setCookie } = await call.signIns.open(call, call.raw.request.headers, call.now);
      call.raw.response.setHeader("set-cookie", setCookie);
      return { type: "sign_in", csrf_token: token, expires_at: timestamp(expiresAt) };
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/sign_out",
    summary: "End this sign-in",
    async handle({ signIn, signIns, actor, openRequests, raw }) {
      if (!signIn) throw invalid("This request carries a key, so there is no sign-in to end.");
      raw.response.setHeader("set-cookie", (await signIns.close(signIn.digest, raw.request.headers)).setCookie);
      openRequests.recheck([actor], raw.response);
      return { type: "sign_in_ended" };
    },
  }),
];
