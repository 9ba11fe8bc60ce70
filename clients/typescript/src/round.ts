import { saveAnswers } from "./answers.js";
import { UnansweredError } from "./errors.js";
import type * as pb from "./gen/continuo/v1/run_service_pb.js";
import type { Answer } from "./input.js";
import { read } from "./payload.js";
import type { Call } from "./retry.js";
import type { Snapshot } from "./snapshot.js";
import { execute, type ToolOptions } from "./tools.js";

const REFUSAL = "Error: the user did not allow this call";

/** The work that answers one call, not yet begun. */
interface Job {
  /** Asks the approver, if the call needs that. */
  ask?: () => Promise<boolean>;
  answer(isAllowed: boolean): Promise<Answer>;
}

/**
 * Answers a run's open calls. Each answer is saved as it arrives, except the last, which is
 * returned to go with the next run.
 */
export async function answerCalls(
  call: Call,
  asking: Snapshot,
  openIds: string[],
  options: ToolOptions,
): Promise<Answer[]> {
  // No function runs unless all the calls can be answered.
  const jobs: Job[] = [];
  for (const item of asking.pending) {
    if (openIds.includes(await idOf(call, item))) jobs.push(prepare(call, item, asking, options));
  }

  const last: Answer[] = [];
  let outstanding = jobs.length;
  await perform(call, jobs, async (answer) => {
    if (--outstanding === 0) last.push(answer);
    else await saveAnswers(call, asking.run.id, answer);
  });
  return last;
}

/** Runs the jobs concurrently, but asks about one at a time. */
async function perform(
  { connection, signal }: Call,
  jobs: Job[],
  keep: (answer: Answer) => Promise<void>,
): Promise<void> {
  // An abort or a refused save ends the wait, even if a function or the approver never returns.
  let isOver = false;
  let end: (reason: unknown) => void = () => {};
  const ended = new Promise<never>((_, reject) => {
    end = (reason) => {
      isOver = true;
      reject(reason);
    };
  });
  const running: Promise<void>[] = [];
  const begin = (job: Job, isAllowed: boolean) => {
    connection.check(signal);
    running.push(job.answer(isAllowed).then(keep).catch(end));
  };

  async function beginAll(): Promise<void> {
    try {
      for (const job of jobs) if (!job.ask) begin(job, true);
      for (const job of jobs) {
        if (!job.ask) continue;
        const isAllowed = await job.ask();
        if (isOver) return;
        begin(job, isAllowed);
      }
    } finally {
      // Even if the approver throws, what has begun is saved.
      await Promise.all(running);
    }
  }

  const abort = () => end(signal?.reason);
  signal?.addEventListener("abort", abort);
  try {
    await Promise.race([ended, beginAll()]);
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

async function idOf(call: Call, { action, payload }: pb.Item): Promise<string> {
  if (action.case === "toolCall") return action.value.callId;
  if (action.case === "approvalRequest") return action.value.id;
  const item = JSON.parse(await read(call, payload));
  return item.call_id ?? item.id;
}

function prepare(
  call: Call,
  { action, type }: pb.Item,
  asking: Snapshot,
  { tools = {}, approver, needsApproval }: ToolOptions,
): Job {
  if (!action.case) {
    throw new UnansweredError(asking, `the loop cannot answer a ${JSON.stringify(type)}`);
  }
  const { name, arguments: payload } = action.value;
  let json: Promise<string> | undefined;
  const readArguments = () => (json ??= read(call, payload));
  const question = (id: string, serverLabel: string) => {
    if (!approver) {
      throw new UnansweredError(asking, `no approver is set to allow ${JSON.stringify(name)}`);
    }
    return async () =>
      (await approver({ id, serverLabel, name, arguments: await readArguments() })) === true;
  };

  if (action.case === "approvalRequest") {
    const { id, serverLabel } = action.value;
    return {
      ask: question(id, serverLabel),
      answer: async (approve) => ({ approvalRequestId: id, approve }),
    };
  }

  const { callId } = action.value;
  const named = Object.hasOwn(tools, name) && tools[name];
  if (!named) throw new UnansweredError(asking, `no function is named ${JSON.stringify(name)}`);
  return {
    ask: needsApproval || named.needsApproval ? question(callId, "") : undefined,
    async answer(isAllowed) {
      if (!isAllowed) return { callId, output: REFUSAL };
      const context = { signal: call.signal, callId };
      return { callId, output: await execute(named, await readArguments(), context) };
    },
  };
}
