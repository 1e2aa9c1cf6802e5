// Writes static Linux programs that make a few system calls and exit. They need nothing from an image and start in
// under a millisecond, where Node takes dozens. Writing them here spares the package a compiler and prebuilt binaries.

export type Processor = "x64" | "arm64";

/** From Node's, Docker's or Podman's name for it. Null for any other processor. */
export function processorOf(name: string): Processor | null {
  if (["x64", "x86_64", "amd64"].includes(name)) return "x64";
  return ["arm64", "aarch64"].includes(name) ? "arm64" : null;
}

/** From the kernel's system call tables. */
const CALL_NUMBERS = {
  read: { x64: 0, arm64: 63 },
  close: { x64: 3, arm64: 57 },
  socket: { x64: 41, arm64: 198 },
  connect: { x64: 42, arm64: 203 },
  sendmsg: { x64: 46, arm64: 211 },
  recvmsg: { x64: 47, arm64: 212 },
  bind: { x64: 49, arm64: 200 },
  listen: { x64: 50, arm64: 201 },
  chdir: { x64: 80, arm64: 49 },
  execve: { x64: 59, arm64: 221 },
  exit: { x64: 60, arm64: 93 },
  prctl: { x64: 157, arm64: 167 },
} as const;

/** A system call with up to three constant arguments. `execve` takes none: it runs the program's own arguments. */
export type Call = [name: keyof typeof CALL_NUMBERS, ...args: number[]];

/** Puts bytes in the program's writable memory, and returns their address. */
export type Allocate = (bytes: Buffer) => number;

const packer =
  (bytes: 2 | 4 | 8) =>
  (...values: number[]): Buffer => {
    const buffer = Buffer.alloc(bytes * values.length);
    values.forEach((value, index) => buffer.writeUIntLE(value, index * bytes, Math.min(bytes, 4)));
    return buffer;
  };
/** Little-endian fields of each width. No value may exceed 32 bits. */
export const [u16, u32, u64] = [packer(2), packer(4), packer(8)];

interface InstructionSet {
  elfMachine: number;
  setArgument(index: number, value: number): Buffer;
  /** Sets the three arguments to `argv[1]`, `argv + 1` and `envp`, from the initial stack. */
  setExecArguments: Buffer;
  call(number: number): Buffer;
  /** Exits with the error's number if the last call failed. */
  exitOnError: Buffer;
}

const hex = (...instructions: string[]): Buffer => Buffer.from(instructions.join(""), "hex");
/** mov eax, number; syscall */
const x64Call = (number: number): Buffer => Buffer.concat([hex("b8"), u32(number), hex("0f05")]);
/** movz x8, number; svc 0 */
const arm64Call = (number: number): Buffer => u32(0xd280_0008 + (number << 5), 0xd400_0001);

const INSTRUCTION_SETS: Record<Processor, InstructionSet> = {
  x64: {
    elfMachine: 62,
    // mov edi, esi or edx, value
    setArgument: (index, value) => Buffer.concat([hex("bfbeba").subarray(index, index + 1), u32(value)]),
    // mov rdx, [rsp]; lea rsi, [rsp + 16]; lea rdx, [rsi + 8 * rdx]; mov rdi, [rsi]
    setExecArguments: hex("488b1424", "488d742410", "488d14d6", "488b3e"),
    call: x64Call,
    // test rax, rax; jns past the exit; neg eax; mov edi, eax
    exitOnError: Buffer.concat([hex("4885c0", "790b", "f7d8", "89c7"), x64Call(CALL_NUMBERS.exit.x64)]),
  },
  arm64: {
    elfMachine: 183,
    // movz xN, low half; movk xN, high half
    setArgument: (index, value) =>
      u32(0xd280_0000 + ((value & 0xffff) << 5) + index, 0xf2a0_0000 + ((value >>> 16) << 5) + index),
    // ldr x2, [sp]; add x1, sp, 16; add x2, x1, x2, lsl 3; ldr x0, [x1]
    setExecArguments: u32(0xf940_03e2, 0x9100_43e1, 0x8b02_0c22, 0xf940_0020),
    call: arm64Call,
    // tbz x0, 63, past the exit; neg x0, x0
    exitOnError: Buffer.concat([u32(0xb6f8_0080, 0xcb00_03e0), arm64Call(CALL_NUMBERS.exit.arm64)]),
  },
};

/** The file is mapped twice, as code and as data, since SELinux forbids memory that is both. */
const [CODE_ADDRESS, DATA_ADDRESS] = [0x40_0000, 0x50_0000];
const LARGEST_PAGE = 0x1_0000;
const [FILE_HEADER_BYTES, SEGMENT_HEADER_BYTES, SEGMENTS] = [64, 56, 2];

/** An ELF file that makes the calls in order. It exits with 0, or with the `errno` of the first that fails. */
export function executable(processor: Processor, program: (allocate: Allocate) => Call[]): Buffer {
  const set = INSTRUCTION_SETS[processor];
  const data: Buffer[] = [];
  let offset = FILE_HEADER_BYTES + SEGMENTS * SEGMENT_HEADER_BYTES;
  const calls = program((bytes) => {
    const address = DATA_ADDRESS + offset;
    const aligned = Buffer.concat([bytes], Math.ceil(bytes.length / 8) * 8);
    data.push(aligned);
    offset += aligned.length;
    return address;
  });
  const code = Buffer.concat(
    [...calls, ["exit", 0] satisfies Call].flatMap(([name, ...args]) => [
      ...args.map((value, index) => set.setArgument(index, value)),
      ...(name === "execve" ? [set.setExecArguments] : []),
      set.call(CALL_NUMBERS[name][processor]),
      set.exitOnError,
    ]),
  );

  const size = offset + code.length;
  const [LOAD, READ_EXECUTE, READ_WRITE] = [1, 5, 6];
  const segment = (address: number, access: number): Buffer =>
    Buffer.concat([u32(LOAD, access), u64(0, address, address, size, size, LARGEST_PAGE)]);
  return Buffer.concat([
    // 64-bit, little-endian, version 1; then an executable, its entry point and its table of segments.
    Buffer.concat([Buffer.from("\x7fELF\x02\x01\x01", "latin1")], 16),
    u16(2, set.elfMachine),
    u32(1),
    u64(CODE_ADDRESS + offset, FILE_HEADER_BYTES, 0),
    u32(0),
    u16(FILE_HEADER_BYTES, SEGMENT_HEADER_BYTES, SEGMENTS, 0, 0, 0),
    segment(CODE_ADDRESS, READ_EXECUTE),
    segment(DATA_ADDRESS, READ_WRITE),
    ...data,
    code,
  ]);
}
