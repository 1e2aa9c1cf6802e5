import type { AgentSpec, Attempt, ReadyAgentSpec, TasksSpec } from "@evalfarm/protocol";
import { prepareOnWorker } from "../../images.ts";
import { AGENT_ITEM } from "../../run.ts";
import type { WorkflowRun } from "../../workflow-run.ts";

function pinName({ name, version }: ReadyAgentSpec): string {
  return `${name}@${version}`;
}

/** Has a worker resolve each ready agent's version, and check its upstream. The pins last across resumes. */
export async function pinAgents(run: WorkflowRun, { agents }: TasksSpec): Promise<void> {
  const ready = Object.values(agents).filter((agent) => agent.kind === "ready");
  for (const [name, asked] of new Map(ready.map((one) => [`${pinName(one)} ${one.upstream}`, one]))) {
    const agent = { ...asked, version: run.state.agents?.[pinName(asked)] ?? asked.version };
    const { sandbox } = run.spec;
    const result = await prepareOnWorker(run, {
      item: AGENT_ITEM,
      name,
      sandbox,
      programs: [],
      image: null,
      agent,
    });
    if (!result.agent_version) throw new Error("The worker pinned no agent");
    run.update({ agents: { ...run.state.agents, [pinName(asked)]: result.agent_version } });
    run.notice(`Agent: ${agent.name} ${result.agent_version}`);
  }
}

export function pinnedAgent(run: WorkflowRun, agent: AgentSpec): AgentSpec {
  if (agent.kind !== "ready") return agent;
  const version = run.state.agents?.[pinName(agent)];
  if (version === undefined) throw new Error("An agent was asked for before the run was prepared");
  return { ...agent, version };
}

/** What an attempt records of its agent. */
export function agentRecord(agent: AgentSpec): Attempt["agent"] {
  return agent.kind === "ready" ? { name: agent.name, version: agent.version } : { name: agent.kind };
}
