import { randomUUID } from "node:crypto";
import { text } from "node:stream/consumers";
import { UserError } from "@evalfarm/util";
import { MissingObjectError, type ObjectStore } from "../objects/object-store.ts";
import { type Warner, locationOf, openObjects } from "../objects/open.ts";
import type { BlobStore } from "./blobs.ts";
import type { Database } from "./database.ts";
import { FIRST_FORMAT_WITH_BLOBS } from "./migrations.ts";
import type { SettingTable } from "./settings.ts";

export interface StoreWithBlobs {
  db: Database;
  settings: SettingTable;
  blobs: BlobStore;
  /** The folder that holds the blobs unless `openBlobs` chooses another place. A store in Postgres has none. */
  ownBlobs: string | null;
}

/** Where the blobs are, as a location or one of the two values below. It has none until a coordinator has started. */
export const BLOBS_SETTING = "blobs";
/** Not a path, so that a store's folder can be moved. */
const OWN_FOLDER = "own folder";
/** Followed by an id of the process that is doing it. */
export const MIGRATING = "migrating ";

/** The store's id, which is also in the marker among its blobs. */
export const ID_SETTING = "id";
/** No project has this name. */
const MARKER = "_store-id";

function markerIn(objects: ObjectStore, signal?: AbortSignal): Promise<string> {
  return text(objects.get(MARKER, signal)).catch((error: unknown) => {
    if (error instanceof MissingObjectError) return "";
    throw error;
  });
}

/**
 * Checks that a location can be written and holds no other store's blobs, and marks it as this store's.
 * @param isKnown whether the store has its blobs there already. A server that is down is then waited for.
 */
export async function claimLocation(
  store: StoreWithBlobs,
  location: string,
  isKnown: boolean,
  logger: Warner,
  signal?: AbortSignal,
): Promise<void> {
  const id = await store.settings.setOnce(ID_SETTING, randomUUID());
  const objects = await openObjects(location, { waitsOut: isKnown ? ["outage"] : [], logger });
  try {
    const found = await markerIn(objects, signal);
    if (isKnown && found !== id) {
      throw new UserError(
        `${location} no longer holds this store's blobs: its ${MARKER} is missing or differs. Check what is mounted there, or AWS_ENDPOINT_URL.`,
      );
    }
    if (found !== "" && found !== id) {
      throw new UserError(`${location} holds another farm's blobs. Give --blobs a new folder or prefix.`);
    }
    // The marker of a store in use is not written again, since other coordinators may be reading it.
    const probe = found === "" ? MARKER : `${MARKER}.${randomUUID()}`;
    await objects.put(probe, [Buffer.from(id)], signal);
    if (probe !== MARKER) await objects.remove(probe, signal);
  } finally {
    await objects.close();
  }
}

/** Whether the location has the store's marker, as a copy of its blobs does. */
async function holdsCopy({ settings }: StoreWithBlobs, location: string, logger: Warner): Promise<boolean> {
  const objects = await openObjects(location, { waitsOut: [], logger });
  const found = await markerIn(objects).finally(() => objects.close());
  return found === (await settings.get(ID_SETTING));
}

/** Makes a copy of a store a farm of its own. Resolves to where the blobs were, unless that was the store's folder. */
export async function forgetLocation({ db, settings }: StoreWithBlobs): Promise<string | undefined> {
  if (db.format < FIRST_FORMAT_WITH_BLOBS) return undefined;
  const recorded = await settings.get(BLOBS_SETTING);
  for (const name of [BLOBS_SETTING, ID_SETTING]) await settings.remove(name);
  return recorded === OWN_FOLDER ? undefined : recorded;
}

export async function isHalfMigrated({ settings }: StoreWithBlobs): Promise<boolean> {
  return (await settings.get(BLOBS_SETTING))?.startsWith(MIGRATING) ?? false;
}

/**
 * Opens a coordinator's blobs, and has the store remember where they are.
 * @param given the value of `--blobs`. Default: where they were last.
 */
export async function openBlobs(
  store: StoreWithBlobs,
  given: string | undefined,
  logger: Warner,
  signal?: AbortSignal,
): Promise<void> {
  const { settings, blobs, ownBlobs } = store;
  const recorded = await settings.get(BLOBS_SETTING);
  // An earlier release recorded nothing, and knew only the store's own folder.
  const current = recorded ?? (ownBlobs && (await blobs.index.hasAny()) ? OWN_FOLDER : undefined);
  const named = given === undefined ? (current ?? ownBlobs) : locationOf(given);
  if (named === null) {
    throw new UserError(
      "A store in Postgres needs --blobs: s3://BUCKET/PREFIX, or a folder that its coordinators share.",
    );
  }
  const location = named === ownBlobs ? OWN_FOLDER : named;
  const requireSame = (chosen = location): void => {
    if (chosen === location) return;
    const where = chosen === OWN_FOLDER ? ownBlobs : chosen;
    throw new UserError(
      `This store's blobs are in ${where}. Give --blobs that${chosen === OWN_FOLDER ? "" : " or a whole copy of it"}, or leave it out.`,
    );
  };
  const mayHaveMoved =
    recorded !== undefined && recorded !== location && ![recorded, location].includes(OWN_FOLDER);
  if (mayHaveMoved && (await holdsCopy(store, location, logger))) await settings.set(BLOBS_SETTING, location);
  else requireSame(current);
  if (location !== OWN_FOLDER) await claimLocation(store, location, recorded !== undefined, logger, signal);
  // Another process may have chosen meanwhile.
  if (recorded === undefined) requireSame(await settings.setOnce(BLOBS_SETTING, location));
  // A key that stops working is waited out too: the operator can mend it, and no run fails.
  if (location !== OWN_FOLDER) {
    blobs.useObjects(await openObjects(location, { waitsOut: ["outage", "refusal"], logger }));
  }
}
