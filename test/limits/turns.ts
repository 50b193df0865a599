import { describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { grade, inTurn, modelOf, outcome, plan, report } from "../modes/support.ts";
import { png } from "../support/images.ts";
import { customTool, ofType, type Rig, textOf, userMessage } from "../support/rig.ts";
import { type Script, steps } from "../support/scripted/server.ts";
import type { Json, Reply } from "../support/scripted/shapes.ts";
import { call, coordinator, member, start, threadsOf, wait } from "../threads/support.ts";
import { answer, roster, runsOf, said, workflow } from "../workflows/support.ts";
import { astral, bound, calling, costly, edge, expectSame, named, slow, succeeding, times, wide } from "./support.ts";

/** What a model can reach with its replies, its threads and its plans. */
export function turns(rig: Rig): void {
  const bare = { agent: { tools: [] } };

  /** The events of a turn. Its last error is thrown, once the session has taken another message. */
  async function turnOf(script: Script, agent = {}): Promise<Json[]> {
    let isOver = false;
    const session = await rig.session((...seen) => (isOver ? { text: "done" } : script(...seen)), {
      agent: { tools: [], ...agent },
    });
    const events = await session.turn();
    isOver = true;
    await session.expectUsable();
    if (events.at(-1).stop_reason.type === "end_turn") return events;
    throw new Error(ofType(events, "session.error").at(-1).error.message);
  }

  describe("a reply", () => {
    const notes = { drover: { blackboard: true } };
    const look = (index: number) => call("blackboard_get", { key: `k${index}` });
    const failing = (count: number, reply: Reply) => inTurn(...times(count, () => reply), { text: "done" });

    bound(
      "callsPerReplyMax",
      "each is answered",
      /129 calls, and 128/,
      async (size) => {
        expect(ofType(await turnOf(steps({ calls: times(size, look) }), notes), "agent.tool_result")).toHaveLength(
          size,
        );
      },
      slow,
    );
    bound(
      "replyCharsMax",
      "its text",
      /ran past 4194304/,
      async (size) => {
        const [message] = ofType(await turnOf(steps({ text: wide(size) })), "agent.message");
        expectSame(textOf(message), wide(size));
      },
      slow,
    );
    bound("emptyRepliesMax", "tries", /empty/, (size) => turnOf(failing(size - 1, { text: " " })));
    bound("modelAttempts", "tries", /busy/, (size) =>
      turnOf(failing(size - 1, { error: { status: 529, message: "busy" } })),
    );
    bound("loopStopRounds", "of the same call", /same|repeat/, (size) =>
      turnOf(failing(size - 1, { calls: [look(0)] }), notes),
    );
    edge("loopNoticeRounds", "of the same call", async (size, isPast) => {
      const { session } = await calling(
        rig,
        times(size - 1, () => look(0)),
        { agent: notes },
      );
      expect(await session.facts("loop.noticed")).toHaveLength(Number(isPast));
    });
    bound(
      "stepsPerTurn",
      "as it is set by default",
      /limit of 1000 steps/,
      (size) => turnOf((_, { length }) => (length < size - 1 ? { calls: [look(length)] } : { text: "done" }), notes),
      slow,
    );
    test("resultTokensMax: a result loses its middle in the prompt, and not in the log", async () => {
      const session = await rig.session(steps(call("count")), { agent: { tools: [customTool("count")] } });
      const [use] = ofType(await session.turn(), "agent.custom_tool_use");
      const text = `first ${"wool ".repeat(2 * limits.resultTokensMax)}last`;
      const [logged] = ofType(await session.exchange([answer(use, text)]), "user.custom_tool_result");
      expectSame(textOf(logged), text);
      const shown = session.requests[1].messages.at(-1)?.text ?? "";
      expect([/first wool/.test(shown), /wool last/.test(shown), shown.length < 4.1 * limits.resultTokensMax]).toEqual([
        true,
        true,
        true,
      ]);
    });
    edge(
      "modelRetryWaitMsMax",
      "Retry-After",
      async (size, isPast) => {
        const session = await rig.session(
          () => ({ error: { status: 429, message: "later", headers: { "retry-after": `${size}` } } }),
          bare,
        );
        await session.send(userMessage("go"));
        await expect
          .poll(async () => (await session.retrieve()).status, { timeout: 60_000 })
          .toBe(isPast ? "idle" : "rescheduling");
        await session.send({ type: "user.interrupt" });
      },
      { at: limits.modelRetryWaitMsMax / 1000 },
    );
    test("errorCharsMax: of a provider's error", async () => {
      const error = await turnOf(() => ({ error: { status: 401, message: wide(10 * limits.errorCharsMax) } })).catch(
        String,
      );
      expect(error).toMatch(/羊{1900}…/);
      expect(error).not.toMatch(/羊{2001}/);
    });
    bound("jsonDepthMax", "in a call's arguments", /64 levels/, (size) => {
      const nested = `{"more":${"[".repeat(size - 1)}${"]".repeat(size - 1)}}`;
      return succeeding(rig, [{ name: "blackboard_get", arguments: nested }], { agent: notes });
    });
    edge("imagesInPromptMax", "the oldest ten go", async (size, isPast) => {
      const session = await rig.session(steps());
      const image = { type: "image", source: { type: "base64", media_type: "image/png", data: png(2, 2) } };
      await session.exchange([{ type: "user.message", content: times(size, () => image) }]);
      expect(session.requests[0].messages[0].images).toBe(isPast ? size - 10 : size);
    });
    test("recallCharsMax: its pieces make up the whole, and no character is cut", async () => {
      const pieces: string[] = [];
      const session = await rig.session(
        ({ messages, tools }) => {
          const last = messages.at(-1);
          if (!tools.includes("recall")) return { text: "done" };
          if (last?.role !== "tool") return { calls: [call("recall")] };
          pieces.push(last.text);
          const [, from, offset] = /from=(\d+) and offset=(\d+)/.exec(last.text) ?? [];
          return offset && pieces.length < 3
            ? { calls: [call("recall", { from: Number(from), offset: Number(offset) })] }
            : { text: "done" };
        },
        { agent: { tools: [], drover: { context_tokens: 60_000 } } },
      );
      await session.turn(astral(100_000));
      await session.turn();
      expect(pieces).toHaveLength(3);
      expect(pieces.join()).not.toContain("\ufffd");
    });
  });

  describe("threads", () => {
    const inline = { agent: { tools: [], multiagent: { type: "multiagent_20261001" } } };
    async function leading(calls: Json[], drover = {}) {
      const worker = await member(rig, "worker", () => ({ text: "done" }));
      const multiagent = { type: "coordinator", agents: [worker.id] };
      return {
        worker,
        ...(await succeeding(rig, calls, {
          agent: { tools: [], multiagent, drover: { context_tokens: 1e6, ...drover } },
        })),
      };
    }

    bound(
      "workersMax",
      "each reports",
      /25 threads are open/,
      async (size) => {
        const { worker } = await leading([times(size, () => start("worker")), wait]);
        expect(worker.requests).toHaveLength(size);
      },
      slow,
    );
    bound("threadNameCharsMax", "given by a model", /name: .*64/, (size) =>
      leading([start("worker", "work", { name: "n".repeat(size) }), wait]),
    );
    test("threadNameCharsMax: an agent's name is cut between characters", async () => {
      const name = `a${astral(limits.threadNameCharsMax)}`;
      const session = await coordinator(rig, steps({ calls: [start(name), start(name)] }, wait), [
        await member(rig, name, steps()),
      ]);
      await session.turn();
      const names = (await threadsOf(session)).map(({ drover }) => drover.name);
      expect(new Set(names).size).toBe(3);
      expect(names.join()).not.toMatch(/[\ufffd\p{Cs}]/u);
    });
    bound(
      "mailCharsMax",
      "a task",
      /message: .*200000/,
      async (size) => {
        const { session } = await leading([start("worker", astral(size)), wait]);
        expectSame((await session.facts("thread.mailed"))[0].text, astral(size));
      },
      slow,
    );
    edge(
      "mailCharsMax",
      "a report",
      async (size, isPast) => {
        const session = await coordinator(
          rig,
          inTurn({ calls: [start("worker")] }, { calls: [wait] }, { text: "done" }),
          [await member(rig, "worker", () => ({ text: astral(size) }))],
        );
        await session.turn();
        expectSame((await session.facts("thread.mailed")).at(-1).text, isPast ? `${astral(size - 1)}…` : astral(size));
      },
      slow,
    );
    test("mailsMax: a new message of the user's begins the count again", costly, async () => {
      const send = (index: number) => call("send_to_agent", { to: "worker", message: `${index}` });
      const rounds = times(20, (round) => times(100, (index) => send(100 * round + index)));
      const worker = await member(rig, "worker", () => ({ text: "done" }));
      const multiagent = { type: "coordinator", agents: [worker.id] };
      const { results, session } = await calling(rig, [start("worker"), ...rounds], {
        agent: { tools: [], multiagent },
      });
      expect(results.filter((text) => text === "Sent.")).toHaveLength(limits.mailsMax - 1);
      expect(results.at(-1)).toMatch(/2000 messages/);
      await session.expectUsable();
    });

    const task = (id: string, more = {}) => call("create_task", { id, description: id, ...more });
    const team = { team: true };
    bound(
      "tasksMax",
      "each depends on all before it",
      /200 tasks/,
      async (size) => {
        const tasks = named(size).map((id, index) => task(id, { depends_on: named(index) }));
        const { session } = await leading([tasks.slice(0, 100), tasks.slice(100)], team);
        expect((await session.drover("GET", "tasks")).body.data).toHaveLength(size);
      },
      slow,
    );
    bound("taskCharsMax", "a description", /description: .*8000/, async (size) => {
      const { session } = await leading([task("a", { description: astral(size) })], team);
      expectSame((await session.drover("GET", "tasks")).body.data[0].description, astral(size));
    });
    bound("taskVersionsMax", "changes by the lead", /change 20 times/, (size) =>
      leading([[task("a"), ...times(size - 1, () => call("update_task", { id: "a", status: "open" }))]], team),
    );
    bound("workflowDescriptionCharsMax", "of a run", /description: .*2000/, async (size) => {
      const { session } = await succeeding(
        rig,
        [call("start_workflow", { source: "return 1", description: astral(size) })],
        inline,
      );
      expect((await runsOf(session))[0].description).toBe(astral(size));
    });
    test("workersMax: with all their calls waiting for a person, beside those of plans", costly, async () => {
      const asking = { tools: [customTool("count", { permission_policy: { type: "always_ask" } })] };
      const worker = await member(
        rig,
        "worker",
        steps({ calls: times(limits.callsPerReplyMax, () => call("count")) }),
        asking,
      );
      const source = `parallel(Array.from({ length: ${limits.planOpenCallsMax} }, () => () => tools.count()))`;
      const calls = [
        ...times(limits.workersMax, () => start("worker")),
        ...times(limits.workflowsOpenMax, () => call("start_workflow", { source })),
      ];
      const multiagent = {
        type: "multiagent_20261001",
        subagents: { type: "enabled", predefined_agents: [worker.id] },
      };
      const session = await rig.session(steps({ calls }), { agent: { ...asking, multiagent } });
      const all = limits.workersMax * limits.callsPerReplyMax + limits.workflowsOpenMax * limits.planOpenCallsMax;
      await session.send(userMessage("go"));
      const waiting = async () =>
        (await rig.http("GET", `/drover/v1/approvals?limit=1&session_id=${session.id}`)).body.total;
      await expect.poll(waiting, { timeout: 400_000, interval: 1000 }).toBe(all);
      await session.send({ type: "user.interrupt" });
      await expect.poll(waiting, { timeout: 100_000 }).toBe(0);
    });
  });

  describe("outcomes and work plans", costly, () => {
    async function graded(...grades: Reply[]) {
      const grader = modelOf(rig, inTurn(...grades));
      return {
        grader,
        session: await rig.session(() => ({ text: "done" }), {
          agent: { tools: [], drover: { grader_model: grader.model } },
        }),
      };
    }
    const verdictsOf = (events: Json[]) => ofType(events, "span.outcome_evaluation_end");

    edge("outcomeIterations", "by default", async (size, isPast) => {
      const { session } = await graded(...times(size - 1, () => grade("needs_revision")), grade("satisfied"));
      expect(verdictsOf(await session.exchange([outcome()])).at(-1).result).toBe(
        isPast ? "max_iterations_reached" : "satisfied",
      );
    });
    edge("explanationCharsMax", "of a grader", async (size, isPast) => {
      const { session } = await graded(grade("satisfied", astral(size)));
      expectSame(
        verdictsOf(await session.exchange([outcome()]))[0].explanation,
        isPast ? `${astral(size - 1)}…` : astral(size),
      );
    });
    edge(
      "outcomesListedMax",
      "the oldest goes",
      async (size) => {
        const { session } = await graded(grade("satisfied"));
        for (const description of named(size)) await session.exchange([outcome({ description })]);
        const listed = (await session.retrieve()).outcome_evaluations.map(({ description }: Json) => description);
        expect(listed).toEqual(named(size).slice(-limits.outcomesListedMax));
      },
      slow,
    );
    edge("answerAttemptsMax", "of a grader", async (size, isPast) => {
      const { session } = await graded(...times(size - 1, () => grade("perhaps")), grade("satisfied"));
      expect(verdictsOf(await session.exchange([outcome()])).at(-1).result).toBe(isPast ? "failed" : "satisfied");
    });

    const planned = (...plans: Reply[]) => ({
      tools: [],
      drover: { planner: { model: modelOf(rig, inTurn(...plans)).model } },
    });
    bound("workStepsMax", "of a planner", /no work plan/, (size) =>
      turnOf(
        steps({ calls: times(size, (index) => report(index + 1)) }),
        planned(
          plan(...named(size)),
          ...(size > limits.workStepsMax ? times(2, () => plan(...named(size))) : []),
          plan(),
        ),
      ),
    );
    bound("workStepCharsMax", "a title and a result", /result: .*4000/, async (size) => {
      const { session } = await succeeding(rig, [report(1, "completed", astral(size))], {
        agent: planned(plan(astral(size)), plan()),
      });
      expect((await session.drover("GET", "work_plan")).body.data.steps).toMatchObject([
        { title: astral(size), result: astral(size) },
      ]);
    });
    edge("workPlanRevisions", "by default", async (size, isPast) => {
      const reports = times(size + 1, (index) => report(index + 1, index < size ? "failed" : "completed"));
      const { session } = await calling(rig, reports, { agent: planned(plan("again")) });
      expect((await session.drover("GET", "work_plan")).body.data.status).toBe(isPast ? "failed" : "completed");
    });
  });

  describe("plans", () => {
    /** What a plan returns, as text. Its failure is thrown. */
    async function resultOf(source: string, more = {}): Promise<string> {
      const session = await workflow(rig, source, more);
      const events = await session.turn();
      const [{ result, failure }] = await runsOf(session);
      if (result.type === "error") throw new Error(`${result.error.type} ${failure?.message ?? result.error.message}`);
      return said(events).join();
    }
    const each = (length: number | string, body: string) => `for (let n = 0; n < ${length}; n++) ${body};`;
    const returning: [keyof typeof limits, (size: number) => string, isSlow?: true][] = [
      ["planTextCharsMax", (size) => `return "羊".repeat(${size}).length`],
      ["planKeyCharsMax", (size) => `return Object.keys({ ["羊".repeat(${size})]: 1 })[0].length`],
      ["planItemsMax", (size) => `return Array.from({ length: ${size} }).length`],
      ["planCallDepthMax", (size) => `const down = (n) => (n > 1 ? 1 + down(n - 1) : 1); return down(${size})`],
      ["planBranchesMax", (size) => `return parallel(Array.from({ length: ${size} }, () => () => 1)).length`, true],
      ["planPhasesMax", (size) => `${each(size, 'phase("a", () => 1)')} return ${size}`, true],
      [
        "planCallsMax",
        (size) =>
          `return parallel(Array.from({ length: 50 }, (_, b) => () => { for (let n = b; n < ${size}; n += 50) sleep(0); })) && ${size}`,
        true,
      ],
    ];
    for (const [limit, sourceOf, slow] of returning)
      bound(
        limit,
        "in a workflow",
        new RegExp(limit),
        async (size) => expect(await resultOf(sourceOf(size))).toBe(`${size}`),
        { slow },
      );

    bound("planNestingMax", "arrays in arrays", /128 levels/, (size) =>
      resultOf(`return ${"[".repeat(size - 3)}${"]".repeat(size - 3)}.length`),
    );
    bound("mailCharsMax", "a plan's result", /longer than 200000/, async (size) => {
      expectSame(await resultOf(`return "🐑".repeat(${size})`), "🐑".repeat(size));
    });
    bound(
      "workflowThreadsMax",
      "of one run",
      /thread_limit_error .*500 threads/,
      (size) => resultOf(each(size, 'agent({ system: "Be brief." }, "go")'), { script: steps(), multiagent: roster() }),
      slow,
    );
    test("threadsMax: over three runs", costly, async () => {
      const source = each("Number(input.text)", 'agent({ system: "Be brief." }, "go")');
      const session = await workflow(rig, source, { script: steps(), multiagent: roster() });
      for (const count of [500, limits.threadsMax - 501, 1]) await session.turn(`${count}`);
      expect((await runsOf(session)).map(({ result }) => result.error?.message ?? result.type).sort()).toEqual([
        expect.stringContaining("1000 threads in its whole life"),
        "completed",
        "completed",
      ]);
      expect(await threadsOf(session)).toHaveLength(limits.threadsMax);
    });
    edge("planMessageCharsMax", "is cut between characters", async (size) => {
      const message = await resultOf(`throw "${"x".repeat(size % 2)}" + "🐑".repeat(${size})`).catch(String);
      expect(message).toMatch(/(🐑){990}…?$/u);
    });
    edge("workflowStepCharsMax", "of a result", async (size, isPast) => {
      const session = await workflow(rig, "tools.count()", { tools: [customTool("count")] });
      const [use] = ofType(await session.turn(), "agent.custom_tool_use");
      await session.exchange([answer(use, astral(size))]);
      expect((await runsOf(session))[0].steps[0].result).toBe(isPast ? `${astral(size - 1)}…` : astral(size));
    });
    edge(
      "workflowResultsCharsMax",
      "of five calls",
      async (size, isPast) => {
        const session = await workflow(rig, each(5, "tools.count()"), { tools: [customTool("count")] });
        let events = await session.turn();
        for (const length of [...times(4, () => 3_200_000), size - 12_800_000])
          events = await session.exchange([answer(ofType(events, "agent.custom_tool_use")[0], "x".repeat(length))]);
        expect((await runsOf(session))[0].result).toMatchObject(
          isPast ? { error: { type: "program_error" } } : { type: "completed" },
        );
      },
      slow,
    );
  });
}
