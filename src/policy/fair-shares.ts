/** Who may join the queue, and who leaves it next. One machine and a cluster decide both alike. */

/** One tenant's turns. */
export interface Load {
  readonly tenant: string;
  readonly running: number;
  readonly waiting: number;
}

/** What all the nodes together can hold. */
export interface Room {
  readonly slots: number;
  readonly waitingMax: number;
  /** For one tenant. Either may be infinite. */
  readonly tenantSlots: number;
  readonly tenantWaitingMax: number;
}

const sum = (counts: readonly number[]) => counts.reduce((total, count) => total + count, 0);
const sizeOf = ({ running, waiting }: Load) => running + waiting;

/**
 * The bound that one more turn of a tenant's would pass, if any. One that is alone can fill all the room. So that this
 * shuts nobody out, a tenant with less than an equal share gets in all the same, until the room is taken twice over.
 */
export function boundPassed(loads: readonly Load[], tenant: string, room: Room): "tenant" | "all" | undefined {
  const own = loads.find((load) => load.tenant === tenant) ?? { tenant, running: 0, waiting: 0 };
  const others = loads.filter((load) => load !== own);
  // A turn that is about to be given a free slot does not count as waiting.
  const free = Math.max(room.slots - sum(loads.map(({ running }) => running)), 0);
  if (sizeOf(own) >= Math.min(own.running + free, room.tenantSlots) + room.tenantWaitingMax) return "tenant";
  // Slots that it may not use are no room for it.
  if (room.tenantSlots < room.slots && sizeOf(own) >= room.tenantSlots + room.waitingMax) return "tenant";
  const [total, places] = [sum(loads.map(sizeOf)), room.slots + room.waitingMax];
  const isUnderShare = sizeOf(own) < places / (others.length + 1) && total < 2 * places;
  return total < places || isUnderShare ? undefined : "all";
}

/** How many more turns would pass no bound, whoever's they are. */
export function spareOf(loads: readonly Load[], room: Room): number {
  const places = Math.min(room.slots, room.tenantSlots) + Math.min(room.waitingMax, room.tenantWaitingMax);
  return Math.max(places - sum(loads.map(sizeOf)), 0);
}

/** Gives each free slot to the tenant that then runs the fewest turns, and among equals to the earliest in `loads`. */
export function shareOut(loads: readonly Load[], free: number, tenantSlots: number): Map<string, number> {
  const shares = new Map<string, number>();
  const left = loads.map((load) => ({ ...load }));
  for (let given = 0; given < free; given++) {
    const eligible = left.filter(({ running, waiting }) => waiting > 0 && running < tenantSlots);
    if (eligible.length === 0) break;
    const next = eligible.reduce((first, load) => (load.running < first.running ? load : first));
    next.running++;
    next.waiting--;
    shares.set(next.tenant, (shares.get(next.tenant) ?? 0) + 1);
  }
  return shares;
}
