// Loaded into a server with `--import`, to give it another time of day. See `Clock`.
import { readFileSync } from "node:fs";

const trueNow = Date.now;
const read = () => Number(readFileSync("clock", "utf8"));
let aheadMs = read();
Date.now = () => trueNow() + aheadMs;
process.on("SIGUSR2", () => {
  aheadMs = read();
  console.log(`clock ${aheadMs} set`);
});
