import { spawn } from "node:child_process";
import { Agent } from "node:http";
import { Duplex } from "node:stream";
import { KIB } from "@evalfarm/util";
import { CappedBuffer } from "../capped-buffer.ts";

/**
 * Reaches an engine as the `docker` command does, through the user's own `ssh`.
 * dockerode's client would neither check the host's key nor read ~/.ssh/config.
 */
export class SshAgent extends Agent {
  readonly #args: string[];

  constructor(url: URL) {
    super({ keepAlive: true, maxFreeSockets: 8 });
    this.#args = [
      ["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=30", "-o", "ServerAliveInterval=30"],
      url.username ? ["-l", decodeURIComponent(url.username)] : [],
      url.port ? ["-p", url.port] : [],
      ["--", url.hostname.replace(/^\[|\]$/g, ""), "docker"],
      url.pathname.length > 1 ? ["--host", `unix://${url.pathname}`] : [],
      ["system", "dial-stdio"],
    ].flat();
  }

  override createConnection(): Duplex {
    // Detached, so that Ctrl-C leaves the connections up for cleaning up.
    const ssh = spawn("ssh", this.#args, { detached: true });
    const errors = new CappedBuffer(KIB);
    const connection = new Duplex({
      read: () => ssh.stdout.resume(),
      write: (chunk: Buffer, _encoding, done) => ssh.stdin.write(chunk, () => done()),
      final: (done) => ssh.stdin.end(done),
      destroy(error, done) {
        ssh.stdin.destroy();
        ssh.kill("SIGKILL");
        done(error);
      },
    });
    ssh.stdout.on("data", (chunk: Buffer) => connection.push(chunk) || ssh.stdout.pause());
    ssh.stderr.on("data", (chunk: Buffer) => errors.append(chunk));
    // Ignored, since the exit that follows has a better message.
    ssh.stdin.on("error", () => {});
    ssh.on("error", (error) => connection.destroy(error));
    ssh.on("close", (code) => {
      if (code === 0) connection.end().push(null);
      else connection.destroy(new Error(errors.bytes.toString().trim() || "ssh ended"));
    });
    const noOp = (): Duplex => connection;
    return Object.assign(connection, { setKeepAlive: noOp, setTimeout: noOp, ref: noOp, unref: noOp });
  }
}
