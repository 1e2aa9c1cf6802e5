import { existsSync } from "node:fs";
import { join } from "node:path";
import { readJsonFile } from "@evalfarm/formats";
import {
  type Packet,
  type PacketKey,
  RUN_FOLDER_MARK,
  type VerdictFile,
  packetKeySchema,
  packetSchema,
  verdictsSchema,
} from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { JUDGING_SCRIPT, judgingPage } from "@evalfarm/ui";
import type { FolderWriter } from "./folder-writer.ts";
import { cspHash } from "./pages/assets.ts";

/** `share/` is all that a judge may be given. */
export const PACKET_FILES = {
  packet: "share/packet.json",
  page: "share/index.html",
  key: "key.json",
} as const;

export async function writePacket(folder: FolderWriter, packet: Packet, key: PacketKey): Promise<void> {
  // The `.evalfarm` folder keeps this one out of workspace snapshots.
  await folder.write(`${RUN_FOLDER_MARK}/packet`, `${packet.id}\n`);
  await folder.writeJson(PACKET_FILES.key, key);
  await folder.writeJson(PACKET_FILES.packet, packet);
  await folder.write(PACKET_FILES.page, judgingPage(packet, cspHash(JUDGING_SCRIPT)));
  await folder.close(null);
}

function packetIn(folder: string): string | undefined {
  return [PACKET_FILES.packet, "packet.json"].map((name) => join(folder, name)).find(existsSync);
}

export function isPacketFolder(folder: string): boolean {
  return packetIn(folder) !== undefined;
}

/** `folder` is a packet's folder, or just its `share/`. */
export function readPacket(folder: string): Promise<Packet> {
  const path = packetIn(folder);
  if (path === undefined) {
    throw new UserError(`${folder} has no packet. Give the --output folder of judge-packet.`);
  }
  return readJsonFile(path, packetSchema, "packet");
}

/** Null if the packet was shared without its key. */
export async function readKey(folder: string, { id }: Packet): Promise<PacketKey | null> {
  const path = [folder, join(folder, "..")].map((place) => join(place, PACKET_FILES.key)).find(existsSync);
  const key = path === undefined ? null : await readJsonFile(path, packetKeySchema, "packet's key");
  if (key && key.packet !== id) {
    throw new UserError(`${path} is the key of another packet. Restore the one that judge-packet wrote.`);
  }
  return key;
}

/** @throws UserError unless each verdict is an allowed one, on an item of this packet. */
export async function readVerdicts(path: string, packet: Packet): Promise<VerdictFile> {
  const { id, items, allowed_verdicts } = packet;
  const file = await readJsonFile(path, verdictsSchema, "verdict file");
  if (file.packet !== id) {
    throw new UserError(
      `${path} has verdicts on another packet. Each packet is shuffled differently, so judge this one.`,
    );
  }
  const ids = new Set(items.map((item) => item.id));
  for (const [item, { verdict }] of Object.entries(file.verdicts)) {
    if (!ids.has(item)) {
      throw new UserError(`${path} has a verdict on "${item}", which the packet lacks. Remove it.`);
    }
    if (verdict === null || allowed_verdicts.includes(verdict)) continue;
    throw new UserError(
      `${path} says "${verdict}" of ${item}. Give one of ${allowed_verdicts.join(", ")}, or null.`,
    );
  }
  return file;
}
