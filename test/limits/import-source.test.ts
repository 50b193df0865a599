/** @module-tag slow */
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { Source, Unavailable } from "../../src/cli/from-api/source.ts";
import { OperatorError } from "../../src/protocol/errors.ts";
import { lowering } from "../support/lowered.ts";
import { site } from "../support/site.ts";
import { edge, times } from "./support.ts";

/** What is `Unavailable` is left behind, and an `OperatorError` ends the import. */

const reading = ({ url }: { url: string }) => new Source(url, "made-up-key", fetch).bytes("/").catch((error) => error);

edge("importAttempts", "of which the last is answered", async (size, isPast) => {
  using source = await site((response, _, { length }) =>
    response.writeHead(length < size - 1 ? [429, 503][length % 2] : 200, { "retry-after": "0.01" }).end(),
  );
  expect(await reading(source)).toBeInstanceOf(isPast ? Unavailable : Buffer);
  expect(source.visits).toHaveLength(isPast ? size - 1 : size);
});

edge("importReplyBytesMax", "of one reply", async (size, isPast) => {
  using source = await site((response) => response.end(Buffer.alloc(size)));
  const read = await reading(source);
  expect(read instanceof Unavailable ? read.message : read.length).toBe(
    isPast ? "the reply ran past 67108864 bytes" : size,
  );
});

edge("importPagesMax", "of one listing", async (size, isPast) => {
  const source = new Source("http://source.test", "made-up-key", async (url) => {
    const page = Number(new URL(new Request(url).url).searchParams.get("page"));
    return Response.json({ data: [page], next_page: page + 1 < size ? `${page + 1}` : null });
  });
  expect(await source.list("/").catch((error) => error)).toEqual(
    isPast ? expect.any(Unavailable) : times(size, Number),
  );
});

test("importRequestMs: an answer in time, one that is late, and a longer wait that is asked for", async () => {
  const importRequestMs = 8000;
  using _ = lowering({ importRequestMs });
  using inTime = await site((response) => setTimeout(1000).then(() => response.end()));
  using late = await site(() => {});
  const askedAt: number[] = [];
  const tomorrow = new Date(Date.now() + 86_400_000).toUTCString();
  using busy = await site((response) =>
    response.writeHead(askedAt.push(Date.now()) === 1 ? 429 : 200, { "retry-after": tomorrow }).end(),
  );
  expect(await Promise.all([inTime, late, busy].map(reading))).toEqual(
    [Buffer, OperatorError, Buffer].map((kind) => expect.any(kind)),
  );
  expect(askedAt[1] - askedAt[0]).toBeGreaterThanOrEqual(importRequestMs - 10);
});
