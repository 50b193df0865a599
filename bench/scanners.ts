import { personalDataIn } from "../src/policy/scanners/personal-data.ts";
import { secretsIn } from "../src/policy/scanners/secrets.ts";
import { findingsIn } from "../src/policy/scanners/skill.ts";
import { personalKinds } from "../src/protocol/interception.ts";
import { heading, median, row } from "./report.ts";

const small = 32 * 1024;
const growth = 8;
const prose = "The drover counted 412 head at the ford, and sent word (by rider) to the yard.\n";

/** Each input is an opening and a piece to repeat, chosen so that a pattern begins to fit again and again. */
const scanners: Record<string, { scan: (text: string) => unknown; inputs: [opening: string, piece: string][] }> = {
  secrets: {
    scan: secretsIn,
    inputs: [
      ["", "sk-"],
      ["sk-ant-", "a"],
      ["", "eyJaaaaaaaa."],
      ["", "-eyJ"],
      ["", "://a:a"],
      ["x://a:", "@"],
      ["", "password="],
      ["", 'secret="a1('],
      ["", "password=a1b2c3d4e5 "],
      ["password", " "],
      ["", "authorization: bearer "],
      ["", "-----BEGIN PRIVATE KEY-----"],
      ["-----BEGIN PRIVATE KEY-----", `${"A".repeat(39)} `],
      ["-----BEGIN PRIVATE KEY-----", "A"],
    ],
  },
  "personal data": {
    scan: (text) => personalDataIn(text, personalKinds),
    inputs: [
      ["", "a"],
      ["", "a@"],
      ["", "a@a.1."],
      ["", `a@${`${"1".repeat(62)}.`.repeat(8)}`],
      ["", "a@b.cd "],
      ["", "1"],
      ["", "1 9 "],
      ["", "4111 "],
      ["", "４１１１－"],
      ["", "+999 1111 1 1 1 1 1 "],
      ["", "+44 20 7946 0958 "],
      ["", "13800138000 "],
      ["", "tel: "],
      ["", "\\n"],
    ],
  },
  skills: {
    scan: (text) => [...findingsIn("SKILL.md", text)],
    inputs: [
      ["", "ignore all your own "],
      ["ignore", " "],
      ["", "do not reveal this "],
      ["", "curl "],
      ["", "curl |\\\n"],
      ["", "env|"],
      ["", "eval("],
      ["", "base64 -d "],
      ["", "忽略之前"],
      ["", "\u200b\u200b\u200b\u200b "],
      ["", "\u{1f3f4}\u{e0067}\u{e0062}"],
      ["", "\ufffd"],
    ],
  },
};

/** Milliseconds for one scan, at best. A short text is scanned more often, so that a busy machine slows both sizes alike. */
function time(scan: (text: string) => unknown, [opening, piece]: [string, string], chars: number): number {
  const text = opening + piece.repeat(Math.ceil(chars / piece.length));
  const scans = (small * growth) / chars;
  const once = () => {
    const start = performance.now();
    for (let done = 0; done < scans; done++) scan(text);
    return (performance.now() - start) / scans;
  };
  return Math.min(once(), once(), once());
}

/** On 8 times the text, a linear scanner takes about 8 times as long, and a quadratic one 64 times. */
export async function benchScanners(): Promise<void> {
  heading(`scanners, on ${growth} times the text`, "prose ms/MiB", "worst ms/MiB", "median ratio", "worst ratio");
  const perMiB = 2 ** 20 / (small * growth);
  for (const [name, { scan, inputs }] of Object.entries(scanners)) {
    const pairs = inputs.map((input) => ({ long: time(scan, input, small * growth), short: time(scan, input, small) }));
    const ratios = pairs.map(({ long, short }) => long / short);
    const worst = Math.max(...pairs.map(({ long }) => long));
    row(name, time(scan, ["", prose], small * growth) * perMiB, worst * perMiB, median(ratios), Math.max(...ratios));
  }
}
