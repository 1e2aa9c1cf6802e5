// A socket keeps the network namespace that it was made in. So a sandbox gets the gateway when one of these programs
// listens on its loopback interface and hands the socket to a Node process outside. Nothing stays beside the command.
import { GATEWAY_PORT } from "@evalfarm/protocol";
import { SANDBOX_PATHS } from "../sandbox.ts";
import { type Allocate, type Call, executable, type Processor, u16, u32, u64 } from "./executable.ts";
import { seccompFilter } from "./seccomp.ts";

const [AF_UNIX, AF_INET, SOCK_STREAM, SOL_SOCKET, SCM_RIGHTS] = [1, 2, 1, 1, 1];
const [PR_SET_SECCOMP, SECCOMP_MODE_FILTER, BPF_INSTRUCTION_BYTES] = [22, 2, 8];
const SOCK_CLOEXEC = 0x8_0000;
/** A `struct cmsghdr` with room for one descriptor. */
const RIGHTS_BYTES = 20;
const BACKLOG = 511;

/** What `process.send("listening", server)` writes to an IPC channel. */
const HANDLE_MESSAGE = `${JSON.stringify({ cmd: "NODE_HANDLE", type: "net.Server", msg: "listening" })}\n`;

/** A `struct msghdr` with that message and one descriptor. */
function handleMessage(allocate: Allocate, fd: number): number {
  const parts = allocate(u64(allocate(Buffer.from(HANDLE_MESSAGE)), HANDLE_MESSAGE.length));
  const rights = Buffer.concat([u64(RIGHTS_BYTES), u32(SOL_SOCKET, SCM_RIGHTS, fd)]);
  return allocate(u64(0, 0, parts, 1, allocate(rights), RIGHTS_BYTES, 0));
}

/** @param fd the lowest free descriptor, which a new socket gets. */
function listen(allocate: Allocate, fd: number): Call[] {
  const loopback = Buffer.from([GATEWAY_PORT >> 8, GATEWAY_PORT & 0xff, 127, 0, 0, 1]);
  const address = Buffer.concat([u16(AF_INET), loopback], 16);
  return [
    ["socket", AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0],
    ["bind", fd, allocate(address), address.length],
    ["listen", fd, BACKLOG],
  ];
}

/** Listens on the gateway's port, and sends the socket over the IPC channel at that descriptor. */
export function listenForParent(processor: Processor, channelFd: number): Buffer {
  return executable(processor, (allocate) => [
    ["close", 0],
    ...listen(allocate, 0),
    ["sendmsg", channelFd, handleMessage(allocate, 0), 0],
  ]);
}

/**
 * A container's first program. It listens on the gateway's port, sends the socket to the unix socket at `path`, and
 * waits until that end closes. Then it runs its arguments in the workspace.
 */
export function listenForPeer(processor: Processor, path: string): Buffer {
  const [listener, peer] = [3, 4];
  const address = Buffer.concat([u16(AF_UNIX), Buffer.from(`${path}\0`)]);
  return executable(processor, (allocate) => [
    ...listen(allocate, listener),
    ["socket", AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0],
    ["connect", peer, allocate(address), address.length],
    ["sendmsg", peer, handleMessage(allocate, listener), 0],
    ["read", peer, allocate(Buffer.alloc(1)), 1],
    ["chdir", allocate(Buffer.from(`${SANDBOX_PATHS.workspace}\0`))],
    ["execve"],
  ]);
}

/**
 * Passes a listener from stdin on to an IPC channel, which is the only place where Node can receive one. It passes on
 * none of the sender's bytes, and no other kind of descriptor, since Node would crash at either.
 */
export function forwardListener(processor: Processor, channelFd: number): Buffer {
  const received = 1;
  return executable(processor, (allocate) => [
    ["close", received],
    ["recvmsg", 0, handleMessage(allocate, 0), 0],
    ["listen", received, BACKLOG],
    ["sendmsg", channelFd, handleMessage(allocate, received), 0],
  ]);
}

/** Adds our seccomp filter to any that it is under, and runs its arguments. It needs `no_new_privs`. */
export function confine(processor: Processor): Buffer {
  const filter = seccompFilter(processor);
  return executable(processor, (allocate) => {
    const program = allocate(u64(filter.length / BPF_INSTRUCTION_BYTES, allocate(filter)));
    return [["prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program], ["execve"]];
  });
}
