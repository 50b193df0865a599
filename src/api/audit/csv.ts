import { type AuditRecord, auditFields } from "../../protocol/audit.ts";

const columns = [...auditFields, "end_user", "hash"] as const;

export const csvHeading = `${columns.join(",")}\r\n`;

export function csvLine(record: AuditRecord): string {
  return `${columns.map((column) => cell(record[column])).join(",")}\r\n`;
}

/** A spreadsheet takes text that begins with one of these for a formula, quoted or not. Some also split a cell at `;`. */
const formulaStart = /(?<=^|;)(?=[\s"]*[=+\-@＝＋－＠])/g;

function cell(value: AuditRecord[keyof AuditRecord]): string {
  if (value === null || typeof value === "number") return `${value ?? ""}`;
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return `"${text.replace(formulaStart, "'").replaceAll('"', '""')}"`;
}
