import * as fc from "fast-check";
import { expect, test } from "vitest";
import { expressionProblem, firings, timezoneProblem } from "../../src/protocol/cron.ts";

const next = (expression: string, timezone: string, after: string, count: number) =>
  [...firings({ expression, timezone }, Date.parse(`${after}Z`)).take(count)].map((at) =>
    new Date(at).toISOString().slice(0, 16),
  );

test.each([
  ["skipped", "30 2 * * *", "America/New_York", "2027-03-13T00:00", ["2027-03-13T07:30", "2027-03-15T06:30"]],
  ["repeated", "30 1 * * *", "America/New_York", "2027-11-07T00:00", ["2027-11-07T05:30", "2027-11-07T06:30"]],
  ["repeated, asked between", "30 1 * * *", "America/New_York", "2027-11-07T05:45", ["2027-11-07T06:30"]],
  ["skipped at midnight", "0 0 * * *", "America/Havana", "2024-03-09T12:00", ["2024-03-11T04:00"]],
  ["half an hour", "45 1 * * *", "Australia/Lord_Howe", "2027-04-03T00:00", ["2027-04-03T14:45", "2027-04-03T15:15"]],
  ["a whole day skipped", "0 12 * * *", "Pacific/Apia", "2011-12-29T00:00", ["2011-12-29T22:00", "2011-12-30T22:00"]],
])("a local time that is skipped does not fire, and a repeated one fires twice: %s", (_, line, zone, after, times) => {
  expect(next(line, zone, after, times.length)).toEqual(times);
});

test.each([
  ["0 9 * * 1-5", ["2027-01-01T09:00", "2027-01-04T09:00"]],
  [" 0\t9 * *  MON-Fri\r\n", ["2027-01-01T09:00", "2027-01-04T09:00"]],
  ["0 0 * * 7", ["2027-01-03T00:00"]],
  ["0 0 * * sat-sun", ["2027-01-02T00:00", "2027-01-03T00:00", "2027-01-09T00:00"]],
  ["50,10-30/20,5/50 0 * * *", ["05", "10", "30", "50", "55"].map((minute) => `2027-01-01T00:${minute}`)],
  ["0 0 2 jan mon", ["2027-01-02T00:00", "2027-01-04T00:00"]],
  ["0 0 */2 * mon", ["2027-01-11T00:00", "2027-01-25T00:00"]],
  ["0 0 31 * *", ["2027-01-31T00:00", "2027-03-31T00:00"]],
  ["0 0 29 2 */7", ["2032-02-29T00:00", "2060-02-29T00:00", "2088-02-29T00:00", "2128-02-29T00:00"]],
])("%j", (line, times) => {
  expect(expressionProblem(line)).toBeUndefined();
  expect(next(line, "UTC", "2027-01-01T00:00", times.length)).toEqual(times);
});

test("the firings are the minutes at which the zone's own clock matches", async () => {
  const changes = [
    ["Europe/Berlin", "2027-03-28T01:00Z"],
    ["Europe/Berlin", "2027-10-31T01:00Z"],
    ["America/Santiago", "2024-04-07T03:00Z"],
    ["Australia/Lord_Howe", "2027-10-02T15:30Z"],
    ["Pacific/Chatham", "2027-04-03T14:00Z"],
    ["Pacific/Kiritimati", "2027-01-01T00:00Z"],
    ["Pacific/Pago_Pago", "2027-01-01T00:00Z"],
  ];
  const weekdays = ["Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"];
  const stretches = changes.map(([timeZone, change]) => {
    const clock = new Intl.DateTimeFormat("en-GB", { timeZone, weekday: "short", hour: "2-digit", minute: "2-digit" });
    const quarters = Array.from({ length: 400 }, (_, index) => Date.parse(change) + (index - 200) * 900_000);
    return { timeZone, readings: quarters.map((at) => ({ at, shown: clock.format(at).split(/\W+/) })) };
  });
  const some = <Value>(values: Value[]) => fc.subarray(values, { minLength: 1 });
  const property = fc.property(
    fc.constantFrom(...stretches),
    fc.tuple(some([0, 15, 30, 45]), some([0, 1, 2, 3, 12, 23]), some(weekdays)),
    fc.nat(300),
    ({ timeZone, readings }, [minutes, hours, days], start) => {
      const matching = readings
        .slice(start + 1)
        .filter(
          ({ shown: [day, hour, minute] }) => days.includes(day) && hours.includes(+hour) && minutes.includes(+minute),
        )
        .map(({ at }) => at);
      const timetable = { expression: `${minutes.join()} ${hours.join()} * * ${days.join()}`, timezone: timeZone };
      const found = [...firings(timetable, readings[start].at).take(matching.length + 1)];
      expect(found.filter((at) => at <= readings[399].at)).toEqual(matching);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 300 });
});

test.each([
  ["", "must have five fields (minute, hour, day of the month, month, day of the week), and has 0"],
  ["0 0 9 * * *", "and has 6"],
  ["@daily", "shortcuts such as @daily are not supported"],
  ["60 * * * *", 'the minute "60" is outside 0-59'],
  ["0 9-24 * * *", 'the hour "9-24" is outside 0-23'],
  ["0 0 0 * *", 'the day of the month "0" is outside 1-31'],
  ["0 0 * * 8", 'the day of the week "8" is outside 0-7'],
  ["0 0 L * *", "uses L, W, # or ?"],
  ["0 0 15W * *", "uses L, W, # or ?"],
  ["0 0 * * 1#2", "uses L, W, # or ?"],
  ["0 0 ? * 1", "uses L, W, # or ?"],
  ["0 0 * * monday", 'the day of the week "monday" is not a value'],
  ["1,,2 * * * *", 'the minute "" is not a value'],
  ["1e1 * * * *", 'the minute "1e1" is not a value'],
  ["0 22-2 * * *", 'the hour "22-2" runs backwards'],
  ["*/0 * * * *", "has a step outside 1-59"],
  ["*/90 * * * *", "has a step outside 1-59"],
  ["0 0 30 2 *", "names a date that never comes"],
])("%j is refused by name", (line, problem) => {
  expect(expressionProblem(line)).toContain(problem);
});

test("a time zone must have an IANA name", () => {
  const good = ["UTC", "Asia/Kolkata", "Europe/Kyiv", "Etc/GMT+5", "US/Pacific", "CET", "Japan"];
  const bad = ["", "Mars/Olympus", "+02:00", "−02:00", "UTC+2", "PST", "bst", "CEST", " UTC"];
  expect([...good, ...bad].filter((zone) => timezoneProblem(zone))).toEqual(bad);
});
