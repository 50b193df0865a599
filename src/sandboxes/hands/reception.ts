import { openAnnouncement, sealWelcome } from "../../hand/joining/seals.ts";
import { droverVersion } from "../../host/version.ts";
import { ApiError, describeProblem, invalid } from "../../protocol/errors.ts";
import { handProtocol } from "../../protocol/hand.ts";
import { type Announcement, announcement, announcementHead } from "../../protocol/joining.ts";
import { limits } from "../../protocol/limits.ts";
import type { Report, Say } from "../../protocol/output.ts";
import { findHand, type HandRecord, noteAnnouncement } from "../../store/sandboxes/hands.ts";
import type { Sandboxes } from "../sandboxes.ts";
import { Evacuations } from "./evacuations.ts";

export interface ReceptionParts {
  readonly sandboxes: Sandboxes;
  readonly token: string;
  /** The fingerprint of the key with which this installation's servers dial. */
  readonly servers: string;
  readonly lostAfterMs: number;
  readonly drainMs: number;
  readonly say: Say;
  readonly report: Report;
}

/** Hears hands' announcements, and keeps their records. */
export class Reception {
  readonly #parts: ReceptionParts;
  readonly #evacuations: Evacuations;

  constructor(parts: ReceptionParts) {
    this.#parts = parts;
    this.#evacuations = new Evacuations(parts.sandboxes, parts.report);
  }

  /** Returns the sealed welcome. */
  async hear(sealed: string): Promise<string> {
    const { token, servers, lostAfterMs, drainMs } = this.#parts;
    const { said: given, fingerprint } = await openAnnouncement(sealed, token).catch(() =>
      Promise.reject(new ApiError(401, "Its DROVER_HAND_TOKEN is not the server's.")),
    );
    const said = checked(given, Date.now());
    if (said.trusts !== null && said.trusts !== servers)
      throw new ApiError(409, "Its folder belongs to another installation. Give it a new one with --data.");
    // Until it knows whom to let in, it cannot be dialled.
    const record = said.trusts === null ? undefined : await this.#record(said, fingerprint);
    const isDraining = !!record && said.state !== "left" && (said.state === "draining" || record.drained_at !== null);
    const staying = this.#evacuations.follow(said.id, isDraining);
    return sealWelcome(
      { answers: said.sent_at, servers, lost_after_ms: lostAfterMs, drain_ms: drainMs, staying },
      token,
    );
  }

  async #record(said: Announcement, fingerprint: string): Promise<HandRecord> {
    const { sandboxes, say } = this.#parts;
    const { store, hands } = sandboxes;
    const { id, address, state } = said;
    const known = await findHand(store, id);
    if (known && known.fingerprint !== fingerprint)
      throw new ApiError(409, `${id} joined with another key. Have the operator forget that hand first.`);
    const before = known?.said.address ?? address;
    if (before !== address && !(await hands.troubleWith({ id, fingerprint, address: before })))
      throw new ApiError(409, `${id} is already running at ${before}. A hand's folder must not be copied.`);
    const trouble = state === "left" ? undefined : await hands.troubleWith({ id, fingerprint, address });
    if (trouble)
      throw invalid(`The server cannot reach it at ${address}: ${trouble}. See --host, --port and --advertise.`);

    const record = await store.transaction((tx) => noteAnnouncement(tx, said, fingerprint, Date.now()));
    if (!record) throw new ApiError(503, "A later announcement of it is on record. Has its clock been set back?");
    if (!known || termsOf(known.said) !== termsOf(said)) await hands.publish();
    if (known?.said.state !== state) say(`The hand ${id} at ${address} ${news[state]}.`);
    return record;
  }
}

const news = { ready: "has joined", draining: "is draining", left: "has left" };

/** All that placing goes by. */
const termsOf = ({ load: _load, sent_at: _sent, ...terms }: Announcement) => JSON.stringify(terms);

function checked(given: unknown, now: number): Announcement {
  const head = announcementHead.safeParse(given).data;
  if (head && head.protocol !== handProtocol)
    throw invalid(
      `It speaks protocol ${head.protocol} (Drover ${head.version}), and the server ${handProtocol} (Drover ${droverVersion()}). Upgrade the older.`,
    );
  const { data, error } = announcement.safeParse(given);
  if (error) throw invalid(describeProblem(error, "announcement"));
  const skewMs = data.sent_at - now;
  if (Math.abs(skewMs) > limits.clockSkewMs)
    throw invalid(
      `Its clock is ${Math.round(Math.abs(skewMs) / 1000)} s ${skewMs > 0 ? "ahead of" : "behind"} the server's. Set both right.`,
    );
  return data;
}
