import { isIP } from "node:net";
import { ApiError } from "../../protocol/errors.ts";
import { clip } from "../../protocol/text.ts";

/** The addresses under which a browser may know this server. A key needs none of this: no browser adds one unasked. */
export class Site {
  readonly #publicUrl: URL | undefined;

  constructor(publicUrl: string | undefined) {
    this.#publicUrl = publicUrl ? new URL(publicUrl.replace(/\/*$/, "/")) : undefined;
  }

  /** The console's address for those who reach the server at `url`. */
  consoleUrl(url: string): URL {
    return this.#publicUrl ?? new URL("/", url);
  }

  /** Whether `consoleUrl(url)` is known to lead here, whatever the request's sender says. It came in at `localAddress`. */
  isOwn(url: string, localAddress: string | undefined): boolean {
    const host = new URL(url).hostname.replace(/^\[|\]$/g, "");
    return !!this.#publicUrl || ["localhost", "127.0.0.1", "::1", localAddress?.replace(/^::ffff:/, "")].includes(host);
  }

  /**
   * Refuses a request made by another site's page, or under a name that another site could have pointed here. Returns
   * whether the page is served over HTTPS.
   */
  admit(headers: Headers, { served, used } = consoleWords): { isSecure: boolean } {
    const host = headers.get("host") ?? "";
    const own = URL.parse(`http://${host}`);
    if (!own || !(isUnforgeable(own.hostname) || own.hostname === this.#publicUrl?.hostname))
      throw new ApiError(421, `${served} is not served as ${clip(host, 100)}. ${advice}`);
    const origin = headers.get("origin") ?? own.origin;
    if (origin !== own.origin && origin !== this.#publicUrl?.origin)
      throw new ApiError(403, `A page at ${clip(origin, 100)} may not use ${used}. ${advice}`);
    return { isSecure: origin.startsWith("https:") };
  }
}

const consoleWords = { served: "The console", used: "the console's sign-in" };
const advice = "If that is this server's address, set it as public_url in drover.yaml.";

/** No name server has a say in where these lead. */
function isUnforgeable(hostname: string): boolean {
  return hostname === "localhost" || isIP(hostname.replace(/^\[|\]$/g, "")) !== 0;
}
