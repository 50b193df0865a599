import { readFileSync } from "node:fs";
import { decodeJwt } from "jose";
import { expect, test } from "vitest";
import { digestOf } from "../../src/blobs/blobs.ts";
import { signOffer, signProof } from "../../src/sandboxes/handoff/tokens.ts";
import { signingKeyOf } from "../../src/vault/signing.ts";
import { Holder } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { ofType, resultsOf, sharedRig, unfenced } from "../support/rig.ts";
import { rootfsArchive } from "../support/rootfs.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { openLoopback, site } from "../support/site.ts";
import { bundleOf, filesOf, holdingsOf } from "./support.ts";

const there = sharedRig({ config: openLoopback });
const here = sharedRig({ config: openLoopback });

const idOf = async (rig) => (await rig.http("GET", "/.well-known/jwks.json")).body.keys[0].kid;
const stranger = signingKeyOf(Buffer.alloc(32, 1));

async function offered(session, terms = {}) {
  const { status, body } = await session.drover("POST", "offers", { recipient: await idOf(here), ...terms });
  expect(status, JSON.stringify(body)).toBe(200);
  return body;
}

async function taken(session, { offer }, more = {}) {
  const { status, body } = await session.drover("POST", "handoffs", { offer, ...more });
  expect(status, JSON.stringify(body)).toBe(200);
  return body;
}

const said = async (session) =>
  resultsOf(await session.turn())
    .map(unfenced)
    .join("");

test("a workspace goes on in another installation's sandbox, and a second handoff moves only what has changed", async () => {
  using outside = await site((response) => response.end("from outside\n"));
  const preparing = `mkdir -p src/empty; head -c 3000000 /dev/urandom >src/big; echo old >gone; ln -s src/big link; ln gone twin
    printf 'echo ran' >run; chmod 4755 run; curl -s --noproxy '' ${outside.url} >notes; echo private >~/diary; export PRIVATE=1`;
  const origin = await there.sessionIn({}, steps(bash(preparing), { text: "ok" }, bash("echo new >notes; rm gone")));
  const [prepared] = ofType(await origin.turn(), "agent.tool_result");
  const looking = `find . -mindepth 1 -printf '%p %y %m %n\n' | grep -v ' d ' | sort; cat notes; ./run; cat ~/diary 2>&1; echo "[$PRIVATE]"`;
  const script = steps(
    bash(`${looking}; echo mine >~/diary; curl -s --noproxy '' ${outside.url} >/dev/null`),
    { text: "ok" },
    bash("ls . src; cat notes ~/diary; wc -c <link"),
  );
  const session = await here.sessionIn({}, script, { config: { networking: { type: "limited" } } });

  expect(await taken(session, await offered(origin))).toMatchObject({
    files: 5,
    moved_blobs: 6,
    moved_bytes: 3_000_025,
  });
  expect(await said(session)).toContain(
    ["./gone f 644 2", "./link l 777 1", "./notes f 644 1", "./run f 755 1", "./src/big f 644 1", "./twin f 644 2"]
      .concat("from outside", "ran", "cat: /home/agent/diary: No such file or directory", "[]")
      .join("\n"),
  );
  expect(outside.visits).toHaveLength(1);
  expect((await session.retrieve()).drover.marks).toEqual([`peer:${new URL(there.server.url).host}`, "host:127.0.0.1"]);

  await origin.turn();
  expect(await taken(session, await offered(origin))).toMatchObject({ moved_blobs: 1, moved_bytes: 4 });
  expect(await said(session)).toBe(".:\nlink\nnotes\nrun\nsrc\ntwin\n\nsrc:\nbig\nempty\nnew\nmine\n3000000\n");
  const { data } = (await origin.drover("GET", "handoffs")).body;
  expect(data.map(({ direction, moved_bytes }) => [direction, moved_bytes])).toEqual([
    ["offered", 4],
    ["offered", 3_000_025],
  ]);

  // An earlier checkpoint, into a session of its own. Another key is told nothing by what has passed before.
  const past = { event_id: prepared.id };
  const other = await here.session(steps(bash("cat gone; wc -c <link")));
  expect(await taken(other, await offered(origin, past))).toMatchObject({ moved_blobs: 0 });
  expect(await said(other)).toBe("old\n3000000\n");
  const holder = await new Holder(here).issue({ preset: "admin" });
  const { offer } = await offered(origin, past);
  expect(await holder.post(`/drover/v1/sessions/${(await holder.session()).id}/handoffs`, { offer })).toMatchObject({
    moved_blobs: 6,
  });
});

test("the image and the packages come too, if both sides say so", async () => {
  await there.http("POST", "/drover/v1/images?name=small", readFileSync(rootfsArchive()));
  const setup_script = "echo built >/etc/built; touch kept removed; export TOKEN=made-up-build-token";
  const origin = await there.sessionIn({ image: "small", setup_script }, steps(bash("rm removed; touch own")));
  await origin.turn();
  const script = steps(
    bash("grep -c drover-test /etc/os-release; cat /etc/built 2>/dev/null; ls . /var/lib/drover/*build* 2>/dev/null"),
  );
  const whole = { extent: "environment" };

  const wary = await here.session(script);
  expect(await taken(wary, await offered(origin, whole))).toMatchObject({ extent: "workspace" });
  expect(await said(wary)).toMatch(/^0\n\.:\nkept\nown\n/);
  const willing = await here.session(script);
  expect(await taken(willing, await offered(origin, whole), whole)).toMatchObject(whole);
  expect(await said(willing)).toMatch(/^1\nbuilt\n\.:\nkept\nown\n/);
  expect(await taken(willing, await offered(origin, whole), whole)).toMatchObject({ ...whole, moved_blobs: 0 });
});

test("an offer that is forged, expired, taken or another's is refused with the reason, and nothing is kept", async () => {
  const origin = await there.session(steps(bash("echo a >a")));
  await origin.turn();
  const session = await here.session(steps());
  const brief = await offered(origin, { expires_in_seconds: 1 });
  const used = await offered(origin);
  await taken(session, used);
  const good = (await offered(origin)).offer;
  const [header, , signature] = good.split(".");
  const altered = Buffer.from(JSON.stringify({ ...decodeJwt(good), marks: ["host:a"] })).toString("base64url");
  await until(() => Date.now() > Date.parse(brief.expires_at));

  const cases = {
    "is no JWT": "please",
    "signature is not that of": `${header}.${altered}.${signature}`,
    [`signature is not that of ${there.server.url}/`]: await signOffer(stranger, decodeJwt(good)),
    "expired at": brief.offer,
    "for another recipient": (await offered(origin, { recipient: stranger.publicKey.kid })).offer,
    "has been taken already": used.offer,
  };
  const before = await holdingsOf(here);
  for (const [reason, offer] of Object.entries(cases)) {
    const { status, body } = await session.drover("POST", "handoffs", { offer });
    expect([status, body.error?.message]).toEqual([400, expect.stringContaining(reason)]);
  }
  expect(await holdingsOf(here)).toEqual(before);
});

test("only an offer's recipient pulls, only until it expires, and only what it lists", async () => {
  const origin = await there.session(steps(bash("echo shown >a; echo erased >b; echo private >~/c"), bash("rm b")));
  await origin.turn();
  const sender = await idOf(there);
  const terms = { recipient: stranger.publicKey.kid };
  const pulling = async ({ offer }, content, { key = stranger, ...changed } = {}) => {
    const claims = decodeJwt(offer);
    const response = await fetch(claims.blobs_url, {
      method: "POST",
      headers: { authorization: `Bearer ${await signProof(key, { ...claims, sender, ...changed })}` },
      body: JSON.stringify({ digests: [digestOf(content)] }),
    });
    const bytes = Buffer.from(await response.arrayBuffer());
    return response.ok ? [...(await filesOf(bytes)).values()].join("") : response.status;
  };
  const brief = await offered(origin, { ...terms, expires_in_seconds: 1 });
  const offer = await offered(origin, terms);
  expect(await pulling(offer, "shown\n")).toBe("shown\n");
  expect([await pulling(offer, "erased\n"), await pulling(offer, "private\n")]).toEqual([404, 404]);
  expect(await pulling(offer, "shown\n", { key: signingKeyOf(Buffer.alloc(32, 2)) })).toBe(403);
  expect(await pulling(offer, "shown\n", { sender: await idOf(here) })).toBe(403);
  await until(() => Date.now() > Date.parse(brief.expires_at));
  expect(await pulling(brief, "shown\n")).toBe(403);
  await there.client.beta.sessions.delete(origin.id);
  expect(await pulling(offer, "shown\n")).toBe(403);
});

test("a sender that lies about its files is refused with the reason, and nothing is kept", async () => {
  const blobs = new Map();
  using liar = await site(async (response, { url, body }) => {
    if (url.endsWith("jwks.json")) return response.end(JSON.stringify({ keys: [stranger.publicKey] }));
    const known = JSON.parse(body).digests.filter((digest) => blobs.has(digest));
    response.end(await bundleOf(new Map(known.map((digest) => [`blobs/${digest}`, blobs.get(digest)])), "blobs"));
  });
  const holding = (text, given = text) => {
    blobs.set(digestOf(text), Buffer.from(given));
    return digestOf(text);
  };
  const file = (text, given) => ({
    type: "file",
    mode: 0o644,
    mtime: 0,
    size: text.length,
    chunks: [holding(text, given)],
  });
  const listing = (...lines) => {
    const text = lines.map((line) => `${JSON.stringify(line)}\n`).join("");
    return { digest: holding(text), size: text.length };
  };
  const link = { type: "link", mtime: 0, target: "elsewhere" };
  const sound = listing(["a", file("sound")]);
  // More than a segment's worth comes before the lie.
  const many = Array.from({ length: 20 }, (_, n) => [`f${n}`, file(`${n}`.padEnd(2 ** 20, "x"))]);
  const iss = `${liar.url}/`;
  const cases = {
    [`the blob ${digestOf("right")} has the wrong hash`]: {
      trees: { workspace: listing(...many, ["z", file("right", "wrong")]) },
    },
    "not asked for at that length": { trees: { workspace: listing(["a", file("short", "much longer")]) } },
    "left out the blob": { trees: { workspace: { digest: digestOf("nothing"), size: 7 } } },
    "must be relative": { trees: { workspace: listing(["../a", file("sound")]) } },
    "lies in no folder": { trees: { workspace: listing(["out", link], ["out/a", file("sound")]) } },
    'has a link at "home"': { trees: { workspace: sound, packages: listing(["home", link]) } },
    "does not lie below its iss": { blobs_url: `${there.server.url}/healthz` },
    "lasts for more than": { exp: 4e9 },
    "is not valid before 2096": { nbf: 4e9 },
  };
  const session = await here.session(steps());
  const before = await holdingsOf(here);
  const usual = {
    iss,
    aud: await idOf(here),
    jti: "a",
    iat: 0,
    exp: Math.round(Date.now() / 1000) + 600,
    blobs_url: `${iss}blobs`,
  };
  const claims = {
    ...usual,
    trees: { workspace: sound },
    environment: { image: null, packages: {}, has_setup_script: false },
    marks: [],
  };
  const taking = async (changed, into = session) =>
    into.drover("POST", "handoffs", {
      offer: await signOffer(stranger, { ...claims, ...changed }),
      extent: "environment",
    });
  for (const [reason, changed] of Object.entries(cases)) {
    const { status, body } = await taking(changed);
    expect([status, body.error?.message]).toEqual([400, expect.stringContaining(reason)]);
  }
  expect(await holdingsOf(here)).toEqual(before);
  expect((await taking({})).status).toBe(200);

  // A mock on a loopback address that the operator has not opened.
  using closed = await site((response) => response.end(), "127.0.0.2");
  const { body } = await taking({ iss: `${closed.url}/`, blobs_url: `${closed.url}/blobs` });
  expect([body.error.message, closed.visits]).toEqual([expect.stringMatching(/could not be pulled.*127\.0\.0\.2/), []]);
});
