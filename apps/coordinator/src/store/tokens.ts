import { randomBytes } from "node:crypto";
import { ApiRefusal, type Identity, type NewToken, type Token, type TokenManager } from "@evalfarm/protocol";
import { hashOf } from "@evalfarm/workspace";
import { type NewRow, StoreTable } from "./table.ts";

const COLUMNS = ["id", "name", "role", "projects", "created_at", "revoked_at"] as const;

type Row = Omit<Token, "projects"> & { projects: string };

function tokenOf({ id, name, role, projects, created_at, revoked_at }: Row): Token {
  return { id, name, role, projects: JSON.parse(projects) as string[], created_at, revoked_at };
}

/** API tokens. A secret is 256 random bits, so a plain hash protects it as well as a slow password hash would. */
export class TokenTable extends StoreTable implements TokenManager {
  readonly #insert = this.change((q, row: NewRow<"tokens">) =>
    q
      .insertInto("tokens")
      .values(row)
      .onConflict((conflict) => conflict.doNothing()),
  );

  async createToken({ name, role, projects }: Identity): Promise<NewToken> {
    const secret = `evalfarm_${randomBytes(32).toString("hex")}`;
    const row = {
      id: randomBytes(6).toString("hex"),
      name,
      role,
      projects: JSON.stringify(projects),
      created_at: new Date().toISOString(),
      revoked_at: null,
    };
    await this.#insert({ ...row, hash: hashOf(secret) });
    return { ...tokenOf(row), secret };
  }

  readonly #all = this.rows((q) => q.selectFrom("tokens").select(COLUMNS).orderBy("rowid"));

  async listTokens(): Promise<Token[]> {
    return (await this.#all()).map(tokenOf);
  }

  readonly #revoke = this.change((q, id: string, revoked_at: string) =>
    q.updateTable("tokens").set({ revoked_at }).where("id", "=", id).where("revoked_at", "is", null),
  );

  async revokeToken(id: string): Promise<Token> {
    await this.#revoke(id, new Date().toISOString());
    const token = (await this.listTokens()).find((candidate) => candidate.id === id);
    // The message omits the id, since the user may have passed the secret by mistake.
    if (!token) throw new ApiRefusal(404, "No token has that id. `evalfarm token list` shows the ids.");
    return token;
  }

  readonly #findActive = this.row((q, hash: string) =>
    q.selectFrom("tokens").select(COLUMNS).where("hash", "=", hash).where("revoked_at", "is", null),
  );

  /** Not cached, so that a token revoked by another process stops working at once. */
  async findActive(hash: string): Promise<Token | undefined> {
    const row = await this.#findActive(hash);
    return row && tokenOf(row);
  }
}
