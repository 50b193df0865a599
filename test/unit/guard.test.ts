import { expect, test } from "vitest";
import { Ledger } from "../../src/hand/egress/ledger.ts";
import { Loans } from "../../src/hand/egress/loans.ts";
import { Passage } from "../../src/hand/egress/passage.ts";
import { Trust } from "../../src/hand/trust.ts";
import { destinationOf, targetOf } from "../../src/net/destination.ts";
import { Refused } from "../../src/net/guard.ts";

/** Nothing here is dialled, and names are looked up only in this table. */
const names = {
  "public.test": ["93.184.215.14"],
  "inside.test": ["10.1.2.3"],
  "mixed.test": ["93.184.215.14", "127.0.0.1"],
  "own.test": ["93.184.215.99"],
};

const usual = { allow_private: [], upstream: { http: "", https: "", except: "" } };
const networkOf = (looked = []) => ({
  resolve: async (host) => (looked.push(host) && names[host]) || Promise.reject(new Error("ENOTFOUND")),
  own: () => ["93.184.215.99"],
});

function decide(address, rules = {}, looked = []) {
  return destinationOf(targetOf(new URL(`http://${address}`)), true, { ...usual, ...rules }, networkOf(looked));
}

test.each(
  [
    [
      "127.0.0.1",
      "0.0.0.0",
      "10.0.0.1",
      "172.16.0.1",
      "192.168.0.1",
      "100.64.0.1",
      "169.254.0.1",
      "2130706433",
      "0x7f.1",
    ],
    [
      "[::1]",
      "[::ffff:127.0.0.1]",
      "[::7f00:1]",
      "[fd00::1]",
      "[fe80::1]",
      "[64:ff9b::7f00:1]",
      "inside.test",
      "mixed.test",
      "own.test",
    ],
  ].flat(),
)("%s is refused as private", async (address) => {
  await expect(decide(address)).rejects.toBeInstanceOf(Refused);
});

test("the address that was checked is the one to dial, after one look-up", async () => {
  const looked = [];
  expect(await decide("PUBLIC.test.:443", {}, looked)).toEqual({ type: "direct", addresses: ["93.184.215.14"] });
  expect(looked).toEqual(["public.test"]);
});

test.each(["inside.test", "*.test", "10.1.2.3", "10.0.0.0/8"])(
  "the operator's %s opens a private host, and no other",
  async (entry) => {
    expect(await decide("inside.test", { allow_private: [entry] })).toMatchObject({ addresses: ["10.1.2.3"] });
    await expect(decide("192.168.0.1", { allow_private: [entry] })).rejects.toBeInstanceOf(Refused);
  },
);

test("a host that is not listed is not even looked up, and a listed one must still be public", async () => {
  const looked = [];
  const trust = new Trust({}, () => {});
  const border = { loans: new Loans(trust), trust, ledger: new Ledger(), network: networkOf(looked), open: new Set() };
  border.loans.take({ session: "sesn_1" }, { ...usual, allowed_hosts: ["inside.test", "*.example"], requests_max: 9 });
  const passageTo = (host) => new Passage(border, "CONNECT", { host, port: 443 }).destination(true);
  for (const host of ["public.test", "xinside.test", "example"])
    await expect(passageTo(host)).rejects.toThrow(/allowed hosts/);
  expect(looked).toEqual([]);
  await expect(passageTo("inside.test")).rejects.toThrow(/private/);
});

test("a company's proxy takes listed hosts, and NO_PROXY gets the direct check", async () => {
  const upstream = { http: "", https: "proxy.test:8080", except: "localhost, .public.test,inside.test" };
  expect((await decide("unresolved.example", { upstream })).url.href).toBe("http://proxy.test:8080/");
  expect((await decide("public.test", { upstream })).type).toBe("direct");
  for (const host of ["inside.test", "mixed.test"]) await expect(decide(host, { upstream })).rejects.toThrow(/private/);
});
