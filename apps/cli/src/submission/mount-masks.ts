import { type Dirent, existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import type { Mount } from "@evalfarm/protocol";
import { pluralize, foldersAbove, listSome, pathMatcher } from "@evalfarm/util";
import {
  hasCredentialName,
  isCode,
  isCredentialStore,
  isDependency,
  isMedia,
  isProse,
  isRunFolder,
} from "@evalfarm/workspace";
import { type CaseSearch, isUnseen } from "./case-search.ts";
import type { RunDraft } from "./draft.ts";
import { type DiskFile, containsOnlyKey, isTableOrText } from "./scan.ts";

/** How many files and folders of one mount are listed. */
const MAX_ENTRIES = 200_000;
/** Masks are limited because each is a separate mount in every sandbox. */
const MAX_MASKS = 100;
/** Only this many files of a mount are all opened to look for private keys. Later ones must have a key's name. */
const MAX_OPENED_FOR_KEYS = 2000;
const KEY_NAME = /key|priv|\.(?:pem|p8|asc|npmrc)$/i;
const ENV_FILE = /(?:^|\/)(?:\.envrc|\.env\.[^/]*|[^/]*\.env)$/;
const VCS_FOLDER = /^\.(?:git|hg|svn|jj)$/;

/** Absolute paths to mask, so that they appear empty in a sandbox. */
interface MountMasks {
  everyone: string[];
  proposer: string[];
}

interface Listing {
  files: DiskFile[];
  runFolders: string[];
  histories: string[];
  isComplete: boolean;
}

function childrenOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    // A folder that this user cannot list is hidden from the sandbox too.
    return [];
  }
}

/** Lists a mount breadth first, so that the limit cuts off the deepest files. Paths start with the mount's own name. */
function listMount(source: string, masked: ReadonlySet<string>): Listing {
  const listing: Listing = { files: [], runFolders: [], histories: [], isComplete: true };
  const addFile = (location: string, path: string): void => {
    const stats = statSync(location, { throwIfNoEntry: false });
    if (stats?.isFile()) listing.files.push({ path, location, size: stats.size });
  };
  if (masked.has(source)) return listing;
  addFile(source, basename(source));
  const folders = [{ location: source, path: basename(source) }];
  let entries = 0;
  for (const folder of folders) {
    const children = childrenOf(folder.location);
    if (isRunFolder(children)) {
      listing.runFolders.push(folder.location);
      continue;
    }
    for (const child of children) {
      const [location, path] = [join(folder.location, child.name), `${folder.path}/${child.name}`];
      if (++entries > MAX_ENTRIES) return { ...listing, isComplete: false };
      if (masked.has(location) || isDependency(path)) continue;
      if (VCS_FOLDER.test(child.name)) listing.histories.push(location);
      else if (child.isDirectory()) folders.push({ location, path });
      else if (child.isFile() && !isMedia(path)) addFile(location, path);
    }
  }
  return listing;
}

/** Replaces the deepest paths with their parent folders until there are at most MAX_MASKS. */
function limitMasks(paths: readonly string[]): string[] {
  const listed = new Set(paths);
  // Nothing can be mounted inside a folder that shows as empty.
  const masks = [...listed].filter((path) => !foldersAbove(path).some((folder) => listed.has(folder)));
  if (masks.length <= MAX_MASKS) return masks;
  const depthOf = (path: string): number => path.split("/").length;
  const deepest = masks.reduce((depth, path) => Math.max(depth, depthOf(path)), 0);
  return limitMasks(masks.map((path) => (depthOf(path) === deepest ? dirname(path) : path)));
}

function isSecretFile(file: DiskFile, index: number): boolean {
  if (ENV_FILE.test(file.path) || isCredentialStore(file.path)) return true;
  return (index < MAX_OPENED_FOR_KEYS || KEY_NAME.test(basename(file.path))) && containsOnlyKey(file);
}

/** Finds what to mask in one mount. `unread` lists what the search had no budget for, which may contain cases. */
async function masksOfMount(
  draft: RunDraft,
  search: CaseSearch,
  source: string,
  masked: ReadonlySet<string>,
): Promise<MountMasks & { unread: string[] }> {
  const { files, runFolders, histories, isComplete } = listMount(source, masked);
  const { findings, copies, unfinished } = await search.scan(files, false);
  if (!isComplete || unfinished.length > 0) {
    const which = isComplete
      ? `${pluralize(unfinished.length, "file")}, such as ${unfinished[0]}`
      : "its deepest files";
    draft.notices.push(
      `The mount ${source} is too large to search whole for answers. Not read to the end: ${which}.`,
    );
  }
  const isNeeded = pathMatcher(draft.config.app_needs);
  const secret = [
    ...files.filter((file, index) => copies.has(file.path) || isSecretFile(file, index)),
    ...findings.filter(({ path, answered }) => !isProse(path) && [...answered].some(isUnseen)),
  ];
  const revealing = [
    ...secret,
    ...files.filter(({ path }) => hasCredentialName(path) && !isCode(path)),
    // The proposer's own program may be in the mount, so a code file is masked only for a certain credential.
    ...findings.filter(
      ({ path, unseen, credentials }) =>
        unseen.length > 0 || credentials.some(({ isCertain }) => isCertain || !isCode(path)),
    ),
  ];
  const locations = (found: readonly DiskFile[]): string[] => found.map(({ location }) => location);
  const everyone = limitMasks([...runFolders, ...locations(secret.filter(({ path }) => !isNeeded(path)))]);
  const forEveryone = new Set(everyone);
  const unreadData = new Set(unfinished.filter(isTableOrText));
  return {
    everyone,
    unread: isComplete ? locations(files.filter(({ path }) => unreadData.has(path))) : [source],
    proposer: [...histories, ...locations(revealing)].filter((path) => !forEveryone.has(path)),
  };
}

/**
 * Finds the answers and credentials in a run's mounts, and tells the user what is masked.
 * @param masked the eval's own paths, which no mount shows anyway.
 */
export async function mountMasks(
  draft: RunDraft,
  search: CaseSearch,
  { app, proposer }: Record<"app" | "proposer", readonly Mount[]>,
  masked: readonly string[],
): Promise<MountMasks> {
  const { config, cases, notices } = draft;
  const masks: MountMasks = { everyone: [], proposer: [] };
  for (const source of new Set([...app, ...proposer].map((mount) => mount.source))) {
    // On a shared farm, a mount may be on the workers alone.
    const isHere = existsSync(source);
    const found = isHere ? await masksOfMount(draft, search, realpathSync(source), new Set(masked)) : null;
    masks.everyone.push(...(found?.everyone ?? []));
    const target = proposer.find((mount) => mount.source === source)?.target;
    if (target === undefined) continue;
    const isAskedFor =
      config.propose_sandbox.mounts || JSON.stringify(config.propose ?? []).includes(`${target}/`);
    // A mount that the proposer only inherits from the app may contain the cases, so whatever was not searched is masked.
    const unsearched = found && cases ? found.unread : [source];
    masks.proposer.push(...limitMasks([...(found?.proposer ?? []), ...(isAskedFor ? [] : unsearched)]));
  }
  if (masks.everyone.length > 0) {
    notices.push(
      `Shown as empty in every sandbox, for holding answers or credentials: ${listSome(masks.everyone)}. If the app is meant to have one, name it in app_needs, from the mount's own name on.`,
    );
  }
  if (masks.proposer.length > 0) notices.push(`Shown as empty to the proposer: ${listSome(masks.proposer)}`);
  return masks;
}
