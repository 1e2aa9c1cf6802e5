import { ApiRefusal, apiErrorSchema } from "@evalfarm/protocol";
import { messageOf, parseJson } from "@evalfarm/util";
import type { FastifyReply } from "fastify";
import type { Logger } from "pino";
import type { Pool } from "undici";
import type { Peer } from "../store/leases.ts";

/** Marks a request as forwarded. None is forwarded twice, so none can go round in a circle. */
const FORWARDED = "evalfarm-forwarded";

/** Nobody gets this reply. Its status, as in nginx, keeps it out of the log of failures. */
const CLIENT_GONE = new ApiRefusal(499, "The client has disconnected.");

/** Clients retry this, by when the run has a leader again. */
export function changingLeader(): ApiRefusal {
  return new ApiRefusal(503, "Another coordinator is taking over. Try again.");
}

/** Passes requests on to other coordinators, with the caller's own token, which the receiver checks again. */
export class Forwarder {
  readonly #logger: Logger;
  readonly #pools = new Map<number, Promise<Pool>>();
  readonly #reported = new Set<number>();

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** Resolves to the peer's reply, and throws its refusal. */
  async send(
    peer: Peer,
    reply: FastifyReply,
    body = reply.request.body,
  ): Promise<{ status: number; text: string }> {
    const { method, url: path, headers } = reply.request;
    if (peer.address === "") throw changingLeader();
    if (headers[FORWARDED]) {
      throw new ApiRefusal(
        503,
        `The request is for the coordinator at ${peer.address}, but was forwarded to another. If this lasts, correct their --advertise.`,
      );
    }
    const { statusCode: status, text } = await this.#request(peer, async (pool) => {
      const response = await pool.request({
        method,
        path,
        headers: {
          authorization: headers.authorization,
          "content-type": body ? "application/json" : undefined,
          [FORWARDED]: "1",
        },
        body: JSON.stringify(body),
        signal: whenDisconnected(reply),
      });
      return { statusCode: response.statusCode, text: await response.body.text() };
    });
    if (status < 300) return { status, text };
    throw new ApiRefusal(status, apiErrorSchema.safeParse(parseJson(text)).data?.message ?? text);
  }

  /** Ends the requests to every other coordinator, which might never answer if it is paused. */
  keepOnly(peers: readonly Peer[]): void {
    for (const [token, pool] of this.#pools) {
      if (peers.some((peer) => peer.token === token)) continue;
      this.#pools.delete(token);
      this.#reported.delete(token);
      void pool.then((each) => each.destroy());
    }
  }

  async #request<Reply>(peer: Peer, send: (pool: Pool) => Promise<Reply>): Promise<Reply> {
    const { token, address, certificate } = peer;
    // A certificate names the farm's public address, so the peer is known by the one in its lease instead.
    const connect = certificate
      ? { ca: certificate, allowPartialTrustChain: true, checkServerIdentity: () => undefined }
      : {};
    const pool =
      this.#pools.get(token) ?? import("./pool.ts").then(({ Pool }) => new Pool(address, { connect }));
    this.#pools.set(token, pool);
    try {
      return await send(await pool);
    } catch (error) {
      if (error === CLIENT_GONE || this.#pools.get(token) !== pool) throw changingLeader();
      const message = `The coordinator at ${address} does not answer (${messageOf(error)}). If it is running, correct its --advertise.`;
      if (!this.#reported.has(token)) this.#logger.warn(message);
      this.#reported.add(token);
      throw new ApiRefusal(503, message);
    }
  }
}

/** Aborted when the response has been sent, or the client has gone. */
export function whenDisconnected(reply: FastifyReply): AbortSignal {
  const disconnected = new AbortController();
  reply.raw.once("close", () => disconnected.abort(CLIENT_GONE));
  return disconnected.signal;
}
