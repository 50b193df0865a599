import { bubblewrapDriver } from "./bubblewrap/driver.ts";
import type { Driver, Host } from "./driver.ts";
import { furnish } from "./furniture.ts";
import { gvisorDriver } from "./gvisor/driver.ts";
import { microvmDriver } from "./microvm/driver.ts";

/** Drover's own drivers, by the names that environments choose them by. */
export function ownDrivers(host: Host): Map<string, Driver> {
  const furniture = furnish(host);
  return new Map([
    ["bubblewrap", bubblewrapDriver(host, furniture)],
    ["gvisor", gvisorDriver(host, furniture)],
    ["microvm", microvmDriver(host, furniture)],
  ]);
}
