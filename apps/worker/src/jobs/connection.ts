import { once } from "node:events";
import { type IncomingMessage, type OutgoingHttpHeaders, request } from "node:http";
import { type Duplex, duplexPair } from "node:stream";
import type { Session } from "@evalfarm/gateway";

/** A connection to the gateway from the worker's own process. */
export function connectionTo(session: Session): Duplex {
  const [ours, theirs] = duplexPair();
  // Unlike with a socket, closing one end of the pair does not close the other.
  theirs.once("close", () => ours.destroy());
  session.accept(theirs);
  return ours;
}

export interface SessionRequest {
  method: string;
  /** With the upstream's name first. */
  path: string;
  headers: OutgoingHttpHeaders;
  body: string | undefined;
}

/** Sends one request to the session, and nowhere else. Rejects if the session is closed meanwhile. */
export async function sendThrough(
  session: Session,
  { body, headers, ...target }: SessionRequest,
): Promise<{ status: number; body: string }> {
  // Otherwise both ends close the connection, and the second builds an error, which is slow.
  const head = { headers: { ...headers, connection: "keep-alive" }, ...target };
  const sending = request({ createConnection: () => connectionTo(session), ...head });
  const [response] = (await once(sending.end(body), "response")) as [IncomingMessage];
  const chunks: Buffer[] = [];
  response.on("data", (chunk: Buffer) => chunks.push(chunk));
  await once(response, "end");
  return { status: response.statusCode ?? 502, body: Buffer.concat(chunks).toString() };
}
