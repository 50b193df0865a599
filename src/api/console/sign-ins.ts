import { parse, serialize } from "hono/utils/cookie";
import { digestOf } from "../../blobs/blobs.ts";
import { ApiError } from "../../protocol/errors.ts";
import { csrfHeader } from "../../protocol/headers.ts";
import { defaultTenant, randomText } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { addSignIn, findSignIn, removeSignIn } from "../../store/identity/sign-ins.ts";
import type { Store } from "../../store/store.ts";
import type { SignInRow } from "../../store/tables/identity.ts";
import type { Site } from "./site.ts";

type Holder = Pick<SignInRow, "tenant" | "key_id">;

const codePrefix = "drl_";

/**
 * Lets a browser stand for a key. A sign-in is a secret in two halves: an HttpOnly cookie, which no script can read, and
 * a CSRF token, which the console keeps for its own origin and sends with every request. Browsers show a cookie to every
 * port of a host, a sandbox's forwarded one too, so the cookie alone must open nothing.
 */
export class SignIns {
  readonly #store: Store;
  readonly #site: Site;
  readonly #adminKey: string;

  constructor(store: Store, site: Site, adminKey = "") {
    this.#store = store;
    this.#site = site;
    this.#adminKey = adminKey;
  }

  /** The code is in the fragment, which reaches no proxy's log and no preview of the link. */
  async link(holder: Holder, serverUrl: string, now: number): Promise<{ url: string; expiresAt: number }> {
    const code = codePrefix + randomText(32);
    const row = this.#row(holder, "link", code, now, limits.signInLinkMs);
    await this.#store.transaction((tx) => addSignIn(tx, row));
    return { url: `${this.#site.consoleUrl(serverUrl).href}#/sign-in?code=${code}`, expiresAt: row.expires_at };
  }

  /** Undefined if the secret is no link's code. */
  async findLink(secret: string, now: number): Promise<SignInRow | undefined> {
    if (!secret.startsWith(codePrefix)) return undefined;
    return (await findSignIn(this.#store, this.#digestOf("link", secret), now)) ?? Promise.reject(spentLink());
  }

  /** Undefined if the request does not come from the console. */
  async findCookie(headers: Headers, now: number): Promise<SignInRow | undefined> {
    const token = headers.get(csrfHeader);
    if (!token) return undefined;
    this.#site.admit(headers);
    const name = cookieNameOf(token);
    const cookie = parse(headers.get("cookie") ?? "", name)[name];
    const row = await findSignIn(this.#store, this.#digestOf("cookie", `${token} ${cookie}`), now);
    return row ?? Promise.reject(new ApiError(401, "This sign-in has ended. Sign in again."));
  }

  /** A link that the caller came with is used up. */
  async open(caller: Caller, headers: Headers, now: number) {
    const { isSecure } = this.#site.admit(headers);
    const [token, cookie] = [randomText(32), randomText(32)];
    const row = this.#row(holderOf(caller), "cookie", `${token} ${cookie}`, now, limits.signInMs);
    await this.#store.transaction(async (tx) => {
      if (caller.signIn && !(await removeSignIn(tx, caller.signIn.digest))) throw spentLink();
      await addSignIn(tx, row);
    });
    return { token, expiresAt: row.expires_at, setCookie: setCookieOf(token, cookie, limits.signInMs, isSecure) };
  }

  async close(digest: string, headers: Headers): Promise<{ setCookie: string }> {
    await this.#store.transaction((tx) => removeSignIn(tx, digest));
    return { setCookie: setCookieOf(headers.get(csrfHeader) ?? "", "", 0, this.#site.admit(headers).isSecure) };
  }

  #row(holder: Holder, kind: SignInRow["kind"], secret: string, now: number, lifeMs: number): SignInRow {
    return { ...holder, kind, digest: this.#digestOf(kind, secret), created_at: now, expires_at: now + lifeMs };
  }

  /** A change of `DROVER_API_KEY` ends every sign-in, as the old value may be what someone signed in with. */
  #digestOf(kind: SignInRow["kind"], secret: string): string {
    return digestOf(JSON.stringify([kind, secret, this.#adminKey]));
  }
}

/** The operator's keys are the default tenant's, whichever tenant they act in. */
export function holderOf({ operator, tenant, actor }: Caller): Holder {
  return { tenant: operator ? defaultTenant : tenant, key_id: actor };
}

const spentLink = () => new ApiError(401, "This link has been used or has expired. `drover console` prints a new one.");

/** Two servers on one host share its cookies, so each sign-in has a name of its own. */
const cookieNameOf = (token: string) => `drover_${digestOf(token).slice(0, 8)}`;

function setCookieOf(token: string, value: string, lifeMs: number, secure: boolean): string {
  const maxAge = lifeMs / 1000;
  return serialize(cookieNameOf(token), value, { path: "/", httpOnly: true, sameSite: "Strict", secure, maxAge });
}
