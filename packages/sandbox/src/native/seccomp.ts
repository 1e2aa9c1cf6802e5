import type { Processor } from "./executable.ts";

/** From the kernel's audit.h and system call tables. */
const ARCHITECTURES: Readonly<Record<Processor, Architecture>> = {
  // Denied: add_key, request_key, keyctl, perf_event_open, bpf, userfaultfd.
  x64: { audit: 0xc000_003e, clone: 56, unshare: 272, socket: 41, denied: [248, 249, 250, 298, 321, 323] },
  arm64: { audit: 0xc000_00b7, clone: 220, unshare: 97, socket: 198, denied: [217, 218, 219, 241, 280, 282] },
};
const IO_URING_SETUP = 425;
const CLONE3 = 435;
const X32_CALLS = 0x4000_0000;
const CLONE_NEWUSER = 0x1000_0000;
const AF_VSOCK = 40;
/** Linux's numbers, which are not those of a Mac that drives an engine. */
const [EPERM, ENOSYS] = [1, 38];

interface Architecture {
  audit: number;
  clone: number;
  unshare: number;
  socket: number;
  denied: number[];
}

/** Classic BPF: the operation, how far to jump if true and if false, and the operand. */
type Instruction = [code: number, ifTrue: number, ifFalse: number, operand: number];

const [LOAD, EQUALS, AT_LEAST, HAS_BITS, RETURN] = [0x20, 0x15, 0x35, 0x45, 0x06];
/** Offsets in `struct seccomp_data`. */
const [NUMBER, ARCHITECTURE, FIRST_ARGUMENT] = [0, 4, 16];
const ALLOW: Instruction = [RETURN, 0, 0, 0x7fff_0000];

/**
 * Denies nested user namespaces, which `--disable-userns` does only from bubblewrap 0.8; vsock, which no network
 * namespace confines; and the host's keyrings and riskiest calls, as Docker does.
 */
export function seccompFilter(processor: Processor): Buffer {
  const calls = ARCHITECTURES[processor];
  const deny = (errno: number): Instruction => [RETURN, 0, 0, 0x5_0000 | errno];
  const denyCall = (call: number, errno: number): Instruction[] => [[EQUALS, 0, 1, call], deny(errno)];
  const denyArgument = (call: number, test: number, operand: number): Instruction[] => [
    [EQUALS, 0, 4, call],
    [LOAD, 0, 0, FIRST_ARGUMENT],
    [test, 0, 1, operand],
    deny(EPERM),
    ALLOW,
  ];

  const program: Instruction[] = [
    [LOAD, 0, 0, ARCHITECTURE],
    [EQUALS, 1, 0, calls.audit],
    deny(ENOSYS),
    [LOAD, 0, 0, NUMBER],
    [AT_LEAST, 0, 1, X32_CALLS],
    deny(ENOSYS),
    // A filter cannot read the flags of clone3. Told that it is missing, libc falls back to clone.
    ...[CLONE3, IO_URING_SETUP].flatMap((call) => denyCall(call, ENOSYS)),
    ...calls.denied.flatMap((call) => denyCall(call, EPERM)),
    ...denyArgument(calls.clone, HAS_BITS, CLONE_NEWUSER),
    ...denyArgument(calls.unshare, HAS_BITS, CLONE_NEWUSER),
    ...denyArgument(calls.socket, EQUALS, AF_VSOCK),
    ALLOW,
  ];
  return Buffer.concat(program.map(encode));
}

function encode([code, ifTrue, ifFalse, operand]: Instruction): Buffer {
  const bytes = Buffer.from([code, 0, ifTrue, ifFalse, 0, 0, 0, 0]);
  bytes.writeUInt32LE(operand, 4);
  return bytes;
}
