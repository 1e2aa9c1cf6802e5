import { type JobDelivery, acceptanceSchema } from "@evalfarm/protocol";
import { groupBy } from "@evalfarm/util";
import type { FastifyReply, FastifyRequest } from "fastify";
import type { Peer } from "../store/leases.ts";
import type { ApiServices } from "./services.ts";

// Any coordinator serves any request. Those that need a leader's memory are passed on to it.

/** Wraps a route's options. */
type Forwarding = <Options extends object>(options: Options) => Options;

function otherLeaderOf(
  { runs, membership }: ApiServices,
  run: string,
): Promise<Peer | undefined> | undefined {
  return runs.isActive(run) ? undefined : membership.otherLeaderOf(run);
}

function forwarding(
  { forwarder }: ApiServices,
  peerFor: (request: FastifyRequest) => Promise<Peer | undefined> | Peer | undefined,
): Forwarding {
  async function preHandler(request: FastifyRequest, reply: FastifyReply): Promise<FastifyReply | undefined> {
    const peer = await peerFor(request);
    if (!peer) return undefined;
    const { status, text } = await forwarder.send(peer, reply);
    return reply.code(status).type("application/json").send(text);
  }
  return (options) => ({ ...options, preHandler });
}

/** For a request that the leader of the run in its path answers. */
export function atRunLeader(services: ApiServices): Forwarding {
  return forwarding(services, ({ params }) => {
    const { run, id = "" } = params as { run?: string; id?: string };
    return otherLeaderOf(services, run ?? id);
  });
}

/** For a request to the ledger. */
export function atSenior(services: ApiServices): Forwarding {
  return forwarding(services, () => services.membership.senior);
}

/** Gives each result to the leader of its run. That of a run with no leader is stored here, for the next one to find. */
export async function acceptAtLeaders(
  services: ApiServices,
  deliveries: JobDelivery[],
  reply: FastifyReply,
): Promise<boolean[]> {
  const { scheduler, forwarder } = services;
  const accepted = new Set<JobDelivery>();
  const parts = Array.from(
    groupBy(deliveries, ({ key }) => key.run),
    async ([run, part]) => {
      const leader = await otherLeaderOf(services, run);
      const answer = leader && (await forwarder.send(leader, reply, { deliveries: part }));
      const isNew = answer
        ? acceptanceSchema.parse(JSON.parse(answer.text)).accepted
        : await scheduler.accept(part);
      for (const [index, delivery] of part.entries()) if (isNew[index]) accepted.add(delivery);
    },
  );
  await Promise.all(parts);
  return deliveries.map((delivery) => accepted.has(delivery));
}
