import { csrfHeader, DroverClient } from "drover/client";
import { limits } from "./limits.ts";

/** The half of the sign-in that the page holds. The other is a cookie that it cannot read. */

export const serverUrl = new URL(".", location.href).href.replace(/\/$/, "");

const tokenItem = `drover token ${serverUrl}`;
/** Each tab has its own, so that choosing a tenant in one does not redirect another's changes. */
const tenantItem = `drover tenant ${serverUrl}`;

export const drover = new DroverClient(() => ({
  url: serverUrl,
  tenant: sessionStorage.getItem(tenantItem) ?? undefined,
  headers: { [csrfHeader]: localStorage.getItem(tokenItem) ?? "" },
}));

export function isSignedIn(): boolean {
  return localStorage.getItem(tokenItem) !== null;
}

/** `secret` is a key, or the code of a link. It is not kept. */
export async function signIn(secret: string): Promise<void> {
  const { csrf_token } = await new DroverClient({ url: serverUrl, key: secret }).post("/drover/v1/sign_in");
  localStorage.setItem(tokenItem, csrf_token);
  sessionStorage.removeItem(tenantItem);
}

/** Without its token the sign-in opens nothing, so this also works for a blocked key, or while the server is away. */
export async function signOut(): Promise<void> {
  await drover.post("/drover/v1/sign_out", { timeoutMs: limits.consoleLiveReadMs }).finally(forgetSignIn);
}

// Once another tab has signed in or out, this one would act under a name that it does not show.
addEventListener("storage", ({ key }) => key === tokenItem && location.reload());

/** Loading the page anew leaves nothing of what was shown in memory. */
export function forgetSignIn(): void {
  localStorage.removeItem(tokenItem);
  location.reload();
}

export function chooseTenant(tenant: string): void {
  sessionStorage.setItem(tenantItem, tenant);
  location.hash = "/";
  location.reload();
}
