import type { FactOf } from "drover/client";
import { State } from "../../parts/facts.tsx";
import { Folded } from "../../parts/folded.tsx";
import { Marks } from "../../parts/marks.tsx";
import { Time } from "../../parts/time.tsx";
import { ThreadLink } from "../threads/link.tsx";
import classes from "./conversation.module.css";

/** What another thread has sent to this one. */
export function MailView({ session, mail, at }: { session: string; mail: FactOf<"thread.mailed">; at: number }) {
  const { kind, from, text, failed, exposure } = mail;
  return (
    <div className={classes.message} data-mail>
      <div className={classes.byline}>
        {kind === "notice" ? (
          <b>Drover</b>
        ) : (
          <span>
            {kind === "report" ? "Report" : "Message"} from <ThreadLink session={session} thread={from.thread_id} />
          </span>
        )}
        <Time at={at} />
        {failed && <State color="red">Not finished</State>}
        {exposure.marks.length > 0 && <Marks marks={exposure.marks} />}
      </div>
      <Folded text={text} kind="prose" lines={8} />
    </div>
  );
}
