const iso =
  /^(?<year>\d{4})(?:-(?<month>\d\d)(?:-(?<day>\d\d)(?:[T ](?<hour>\d\d):(?<minute>\d\d)(?::(?<second>\d\d)(?:\.(?<fraction>\d+))?)? ?(?<zone>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?)?)?$/i;
const rfc2822 =
  /^(?:[a-z]{3,9},? +)?(?<day>\d\d?) +(?<month>[a-z]{3})[a-z]* +(?<year>\d{4}|\d\d)(?: +(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d))?(?: +(?<zone>[a-z]{1,3}|[+-]\d\d:?\d\d))?)?(?: +\([^()]*\))?$/i;

const months = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const zoneHours = new Map(
  Object.entries({
    Z: 0,
    UT: 0,
    UTC: 0,
    GMT: 0,
    EDT: -4,
    EST: -5,
    CDT: -5,
    CST: -6,
    MDT: -6,
    MST: -7,
    PDT: -7,
    PST: -8,
  }),
);

/** No time in either form is longer. */
const longest = 100;

function minutesAhead(zone: string): number {
  const [, sign, hours, minutes = 0] = /^([+-])([01]\d|2[0-3]):?([0-5]\d)?$/.exec(zone) ?? [];
  if (!sign) return 60 * (zoneHours.get(zone.toUpperCase()) ?? NaN);
  return (sign === "-" ? -1 : 1) * (60 * Number(hours) + Number(minutes));
}

/** Milliseconds for ISO 8601 or RFC 2822 text, and NaN for any other. A time with no zone is in UTC, on any host. */
export function parseTime(given: string): number {
  const text = given.trim();
  const parts = text.length > longest ? undefined : (iso.exec(text) ?? rfc2822.exec(text))?.groups;
  if (!parts) return NaN;
  const { year = "", month = "1", day = 1, hour = 0, minute = 0, second = 0, fraction = "", zone = "Z" } = parts;
  const century = year.length > 2 ? 0 : Number(year) < 50 ? 2000 : 1900;
  const monthIndex = month.length === 3 ? months.indexOf(month.toLowerCase()) : Number(month) - 1;
  const date = new Date(0);
  date.setUTCFullYear(century + Number(year), monthIndex, Number(day));
  if (date.getUTCMonth() !== monthIndex || Number(hour) > 23 || Number(minute) > 59 || Number(second) > 59) return NaN;
  const milliseconds = Number(fraction.padEnd(3, "0").slice(0, 3));
  return date.setUTCHours(Number(hour), Number(minute) - minutesAhead(zone), Number(second), milliseconds);
}
