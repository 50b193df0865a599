import type { OutcomeEvaluation, Session } from "drover/client";
import { Clamped } from "../../parts/clamped.tsx";
import { type Column, Rows } from "../../parts/listing.tsx";
import { Section } from "../../parts/page.tsx";
import { Standing } from "../../parts/standing.tsx";

const columns: Column<OutcomeEvaluation>[] = [
  { title: "Outcome", cell: ({ description }) => <Clamped text={description} /> },
  { title: "Result", cell: ({ result }) => <Standing is={result} /> },
  { title: "Revisions", from: "md", numeric: true, cell: ({ iteration }) => iteration },
  { title: "The grader's reasons", from: "sm", cell: ({ explanation }) => <Clamped text={explanation} lines={6} /> },
];

export function Outcomes({ session }: { session: Session }) {
  const newestFirst = session.outcome_evaluations.toReversed();
  return (
    <Section title="Outcomes">
      <Rows label="Outcomes" items={newestFirst} columns={columns} keyOf={({ outcome_id }) => outcome_id} />
    </Section>
  );
}
