import * as z from "zod";

export const DEFAULT_PROJECT = "default";

export const projectSchema = z
  .string()
  .regex(/^[a-z\d][a-z\d_-]{0,39}$/, "must be up to 40 lower-case letters, digits, - and _");

export const roleSchema = z.enum(["admin", "member", "viewer", "worker"]);
export type Role = z.infer<typeof roleSchema>;

/** Tokens with the same name belong to one user, for fair share and for the ownership of runs. */
const userSchema = z
  .string()
  .regex(/^[\p{L}\p{N}][\p{L}\p{N} .@+_-]{0,79}$/u, "must be a name of up to 80 plain characters");

/** The holder of a token. Admin and worker tokens cover all projects, and so list none. */
export const identitySchema = z.object({
  name: userSchema,
  role: roleSchema,
  projects: z.array(projectSchema).max(100),
});
export type Identity = z.infer<typeof identitySchema>;

export function spansAllProjects(role: Role): boolean {
  return role === "admin" || role === "worker";
}

export const tokenRequestSchema = identitySchema.refine(
  ({ role, projects }) => spansAllProjects(role) === (projects.length === 0),
  "a member or a viewer needs a project, and an admin or a worker takes none",
);

export const tokenSchema = identitySchema.extend({
  id: z.string(),
  created_at: z.string(),
  revoked_at: z.string().nullable(),
});
export type Token = z.infer<typeof tokenSchema>;

/** The only response that includes the token's secret. */
export const newTokenSchema = tokenSchema.extend({ secret: z.string() });
export type NewToken = z.infer<typeof newTokenSchema>;

export const tokenListSchema = z.object({ tokens: z.array(tokenSchema) });

/** Token management, implemented by both the API's client and the store. */
export interface TokenManager {
  createToken(identity: Identity): Promise<NewToken>;
  listTokens(): Promise<Token[]>;
  revokeToken(id: string): Promise<Token>;
}
