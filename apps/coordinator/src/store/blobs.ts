import { readdir } from "node:fs/promises";
import { join } from "node:path";
import type { Readable } from "node:stream";
import type { Blobs, Hash } from "@evalfarm/protocol";
import { BlobFolder } from "@evalfarm/workspace";
import type { Database } from "./database.ts";
import { PAGE_ROWS, StoreTable, paginate, prepare } from "./table.ts";

export interface BlobUse {
  run: string;
  project: string;
  hash: Hash;
}

/** One run's view of the blobs: it can read all of its project's, and what it writes is kept until it is deleted. */
export interface RunBlobs extends Blobs {
  read(hash: Hash): Promise<Buffer>;
  open(hash: Hash): Readable;
}

/** Blob files, and the runs that use each. A folder for each project keeps one from reading another's by hash. */
export class BlobStore extends StoreTable {
  readonly #root: string;

  constructor(db: Database, root: string) {
    super(db);
    this.#root = root;
  }

  folderOf(project: string): BlobFolder {
    return new BlobFolder(join(this.#root, project), { durable: true });
  }

  ofRun(run: string, project: string): RunBlobs {
    const folder = this.folderOf(project);
    return {
      read: (hash) => folder.read(hash),
      open: (hash) => folder.open(hash),
      write: async (content) => {
        // Retry if the blob was removed meanwhile, along with the last other run that used it.
        for (;;) {
          const hash = await folder.write(content);
          if (await this.retain({ run, project, hash })) return hash;
        }
      },
    };
  }

  readonly #addUse = prepare((q, { run, hash, project }: BlobUse) =>
    q
      .insertInto("blob_uses")
      .values({ run, hash, project })
      .onConflict((conflict) => conflict.doNothing()),
  );

  /** Records that a run uses a blob, which keeps it from being removed. False if the project has no such blob. */
  async retain(use: BlobUse): Promise<boolean> {
    return (await this.retainAll([use])) === undefined;
  }

  /** Retains them in one commit. Resolves to the first that its project does not have, if any. */
  async retainAll(uses: readonly BlobUse[]): Promise<BlobUse | undefined> {
    const missing = uses.find(({ project, hash }) => !this.folderOf(project).has(hash));
    if (!missing) await this.db.commit(uses.map((use) => this.#addUse(use)));
    return missing;
  }

  /** Drops a rejected run's references. The files stay, so that a resubmission need not upload them again. */
  readonly dropUses = this.change((q, run: string) => q.deleteFrom("blob_uses").where("run", "=", run));

  readonly findUse = this.row((q, run: string, hash: Hash) =>
    q
      .selectFrom("blob_uses")
      .selectAll()
      .where((eb) => eb.and({ run, hash })),
  );

  readonly #usesAfter = this.rows((q, run: string, hash: Hash) =>
    q
      .selectFrom("blob_uses")
      .selectAll()
      .where((eb) => eb(eb.refTuple("run", "hash"), ">", eb.tuple(run, hash)))
      .orderBy("run")
      .orderBy("hash")
      .limit(PAGE_ROWS),
  );

  uses(): AsyncGenerator<BlobUse> {
    return paginate((last: Omit<BlobUse, "project"> = { run: "", hash: "" }) =>
      this.#usesAfter(last.run, last.hash),
    );
  }

  /** Ids that use blobs but are not in the `runs` table. */
  readonly orphanedRuns = this.rows((q) =>
    q.selectFrom("blob_uses").select("run").distinct().except(q.selectFrom("runs").select("id as run")),
  );

  readonly #someUses = this.rows((q, run: string) =>
    q.selectFrom("blob_uses").selectAll().where("run", "=", run).limit(PAGE_ROWS),
  );
  readonly #deleteUse = prepare((q, { run, hash }: BlobUse) =>
    q.deleteFrom("blob_uses").where((eb) => eb.and({ run, hash })),
  );

  /** Releases a batch of a run's blobs, and removes those that no other run uses. False once none are left. */
  async releaseBatch(run: string): Promise<boolean> {
    const uses = await this.#someUses(run);
    // Remove the files first: on a full disk, that makes room for the commit.
    for (const use of uses) await this.#removeUnlessShared(use);
    await this.db.commit(uses.map((use) => this.#deleteUse(use)));
    return uses.length > 0;
  }

  /** Removes old uploads that no run was ever submitted for. */
  async removeUnused(writtenBefore: number): Promise<void> {
    for (const project of await readdir(this.#root).catch(() => [])) {
      for await (const hash of this.folderOf(project).olderThan(writtenBefore)) {
        await this.#removeUnlessShared({ run: "", project, hash });
      }
    }
  }

  readonly #otherUse = this.row((q, { run, hash, project }: BlobUse) =>
    q
      .selectFrom("blob_uses")
      .select("run")
      .where((eb) => eb.and({ hash, project }))
      .where("run", "!=", run),
  );

  async #removeUnlessShared(use: BlobUse): Promise<void> {
    if (!(await this.#otherUse(use))) this.folderOf(use.project).remove(use.hash);
  }
}
