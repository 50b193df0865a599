export function percentile(values: readonly number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length * share)] ?? Number.NaN;
}

export const median = (values: readonly number[]) => percentile(values, 0.5);

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Prints one row of a table. A number is shown to about three figures. */
export function row(label: string, ...cells: (number | string)[]): void {
  const show = (cell: number | string) =>
    typeof cell === "string" ? cell : cell.toFixed(Number.isInteger(cell) || cell >= 100 ? 0 : 2);
  console.log(label.padEnd(56) + cells.map((cell) => show(cell).padStart(14)).join(""));
}

export function heading(title: string, ...columns: string[]): void {
  console.log();
  row(title.toUpperCase(), ...columns);
}
