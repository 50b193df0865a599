import { afterAll, describe } from "vitest";
import { sharedRig } from "../support/rig.ts";
import { site } from "../support/site.ts";
import { peers, searching } from "./peers.ts";
import { requests } from "./requests.ts";
import { sandbox } from "./sandbox.ts";
import { turns } from "./turns.ts";

/** The tables share one server, which must also go on serving after all that they do to it. */

const engine = await site(searching);
afterAll(() => engine[Symbol.dispose]());

const rig = sharedRig({
  config: {
    egress: { allow_private: ["127.0.0.1", "127.0.0.2"] },
    web: { search: { engine: "searxng", url: engine.url } },
  },
});

describe("requests", () => requests(rig));
describe("turns", () => turns(rig));
describe("a sandbox", () => sandbox(rig));
describe("peers", () => peers(rig));
