import { createHash, randomUUID } from "node:crypto";
import { expect, test } from "vitest";
import { FLEET_PROTOCOL } from "../../packages/protocol/src/index.ts";
import { evalfarm } from "../support/cli.ts";
import { evalFolder, shellEval } from "../support/eval-folder.ts";
import { ADMIN_TOKEN, type Farm, HOST_WORKER, numbers, ready, sharedFarm } from "../support/shared-farm.ts";

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");

function send(farm: Farm, token: string | undefined, method: string, path: string, body?: unknown) {
  const type = typeof body === "string" ? "application/octet-stream" : "application/json";
  return fetch(`${farm.url}${path}`, {
    method,
    headers: {
      ...(token && { authorization: `Bearer ${token}` }),
      ...(body !== undefined && { "content-type": type }),
    },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
}

async function tokenOf(farm: Farm, name: string, role: string, ...projects: string[]) {
  return (await farm.api("/tokens", { name, role, projects })) as { id: string; secret: string };
}

const CALLERS = ["none", "revoked", "viewer", "member", "teammate", "outsider", "worker", "admin"] as const;
const OK = 200;
// The run is the member's. A teammate is another member of its project, and an outsider one of another project.
const OPEN = [OK, OK, OK, OK, OK, OK, OK, OK];
const ADMINS = [401, 401, 403, 403, 403, 403, 403, OK];
const WORKERS = [401, 401, 403, 403, 403, 403, OK, OK];
const IN_PROJECT = [401, 401, 403, OK, OK, 403, 403, OK];
const LIST_RUNS = [401, 401, OK, OK, OK, OK, 403, OK];
const READ_RUN = [401, 401, OK, OK, OK, 404, 403, OK];
const CHANGE_RUN = [401, 401, 403, OK, 403, 404, 403, OK];
const EXPECTED: Record<string, number[]> = {
  "GET /": OPEN,
  "GET /healthz": OPEN,
  "GET /readyz": OPEN,
  "GET /metrics": OPEN,
  "GET /v1/openapi.json": OPEN,
  "GET /v1/me": [401, 401, OK, OK, OK, OK, OK, OK],
  "GET /v1/tokens": ADMINS,
  "POST /v1/tokens": ADMINS,
  "DELETE /v1/tokens/{id}": ADMINS,
  "POST /v1/projects/{project}/blobs/missing": IN_PROJECT,
  "PUT /v1/projects/{project}/blobs/{hash}": IN_PROJECT,
  "PUT /v1/projects/{project}/runs/{id}": IN_PROJECT,
  "GET /v1/runs": LIST_RUNS,
  "GET /v1/overview": LIST_RUNS,
  "GET /v1/trend": LIST_RUNS,
  "GET /v1/filters": LIST_RUNS,
  "GET /v1/runs/{run}": READ_RUN,
  "GET /v1/runs/{run}/spec": READ_RUN,
  "GET /v1/runs/{run}/attempts": READ_RUN,
  "GET /v1/runs/{run}/calls": READ_RUN,
  "GET /v1/runs/{run}/page": READ_RUN,
  "GET /v1/runs/{run}/previews": READ_RUN,
  "GET /v1/runs/{run}/attempt": READ_RUN,
  "GET /v1/runs/{run}/comparison": READ_RUN,
  "GET /v1/runs/{run}/labels": READ_RUN,
  "PUT /v1/runs/{run}/labels": [401, 401, 403, OK, OK, 404, 403, OK],
  "GET /v1/runs/{run}/blobs/{hash}": READ_RUN,
  "PUT /v1/runs/{run}/blobs/{hash}": ADMINS,
  "POST /v1/runs/{run}/blobs/{hash}/uploads": ADMINS,
  "PUT /v1/runs/{run}/blobs/{hash}/uploads/{id}": ADMINS,
  "POST /v1/runs/{run}/resume": CHANGE_RUN,
  "POST /v1/runs/{run}/cancel": CHANGE_RUN,
  "DELETE /v1/runs/{run}": CHANGE_RUN,
  "PUT /v1/workers/{worker}": WORKERS,
  "POST /v1/results": WORKERS,
  "POST /v1/calls": WORKERS,
  "POST /v1/calls/reserve": WORKERS,
};

test("every route of the OpenAPI document answers each kind of caller as the table says", async () => {
  const farm = await sharedFarm();
  const revoked = await tokenOf(farm, "gone", "admin");
  await send(farm, ADMIN_TOKEN, "DELETE", `/v1/tokens/${revoked.id}`);
  const tokens = {
    none: undefined,
    revoked: revoked.secret,
    viewer: (await tokenOf(farm, "viewer", "viewer", "ours")).secret,
    member: (await tokenOf(farm, "member", "member", "ours")).secret,
    teammate: (await tokenOf(farm, "teammate", "member", "ours", "more")).secret,
    outsider: (await tokenOf(farm, "member", "member", "theirs")).secret,
    worker: (await tokenOf(farm, "pool", "worker")).secret,
    admin: (await tokenOf(farm, "root", "admin")).secret,
  };
  const soleWorker = await farm.addWorker(...HOST_WORKER);
  const completeRun = async (token: string) => {
    const folder = shellEval("cat", numbers(1));
    await farm.sweep(folder, token).ended;
    return folder.json("out/summary.json").run_id as string;
  };
  const [complete, outsiders] = await Promise.all([completeRun(tokens.member), completeRun(tokens.outsider)]);
  soleWorker.signalGroup("SIGTERM");
  await soleWorker.ended;
  const { spec } = await farm.api(`/runs/${complete}/spec`);
  const { trace } = await farm.api(`/runs/${complete}/previews`);
  const needingResults: Record<string, string> = {
    "GET /v1/trend": "/v1/trend?name=any",
    "GET /v1/runs/{run}/attempt": `/v1/${trace}`,
    "PUT /v1/runs/{run}/labels": `/v1/${trace.replace("/attempt?", "/labels?")}`,
    "GET /v1/runs/{run}/comparison": `/v1/runs/${complete}/comparison?baseline=${complete}`,
  };
  const worker = randomUUID();

  async function answer(route: string, token: string | undefined) {
    const [method, pattern] = route.split(" ") as [string, string];
    const run = randomUUID();
    await send(farm, tokens.member, "PUT", `/v1/projects/ours/runs/${run}`, spec);
    await send(farm, tokens.member, "POST", `/v1/runs/${run}/cancel`);
    const key = { run, measurement: "", version: "", variant: "", item: 0, repeat: 0 };
    const bodies: Record<string, unknown> = {
      "POST /v1/tokens": { name: "new", role: "worker", projects: [] },
      "POST /v1/projects/{project}/blobs/missing": { hashes: [] },
      "PUT /v1/projects/{project}/blobs/{hash}": "cat",
      "PUT /v1/runs/{run}/blobs/{hash}": "cat",
      "POST /v1/runs/{run}/blobs/{hash}/uploads": { size: 3 },
      "PUT /v1/projects/{project}/runs/{id}": spec,
      "POST /v1/runs/{run}/resume": spec,
      "PUT /v1/workers/{worker}": { protocol: FLEET_PROTOCOL, driver: "docker" },
      "PUT /v1/runs/{run}/labels": { verdict: "fail" },
      "POST /v1/results": { deliveries: [] },
      "POST /v1/calls": { settlements: [], reservations: [], renewals: [] },
      "POST /v1/calls/reserve": {
        id: randomUUID(),
        kind: "run",
        key,
        execution: worker,
        upstream: "u",
        model: null,
        limits: {},
        is_bounded: true,
        waited_ms: 0,
        tokens: 1,
        cost_usd: 0,
      },
    };
    const values = {
      run,
      worker,
      project: "ours",
      hash: sha256("cat"),
      id: pattern.includes("tokens") ? revoked.id : randomUUID(),
    };
    const path = pattern.replace(/\{(\w+)\}/g, (_, name: keyof typeof values) => values[name]);
    const reply = await send(farm, token, method, needingResults[route] ?? path, bodies[route]);
    await reply.arrayBuffer();
    return reply.ok ? OK : reply.status;
  }

  const { openapi, paths } = await farm.api("/openapi.json");
  const routes = Object.entries<object>(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  expect([openapi, routes.sort()]).toEqual(["3.1.0", Object.keys(EXPECTED).sort()]);
  expect(JSON.stringify(paths["/v1/projects/{project}/runs/{id}"].put.requestBody)).toContain("budget_usd");
  const answers: Record<string, number[]> = {};
  for (const route of Object.keys(EXPECTED)) {
    answers[route] = [];
    for (const caller of CALLERS) answers[route].push(await answer(route, tokens[caller]));
  }
  expect(answers).toEqual(EXPECTED);
  const asOutsider = (path: string) => send(farm, tokens.outsider, "GET", `/v1/${path}`);
  for (const list of ["runs", "overview"]) {
    expect(await (await asOutsider(`${list}?project=ours`)).json()).toMatchObject({ runs: [] });
  }
  expect((await (await asOutsider("filters")).json()).names).toHaveLength(1);
  expect((await asOutsider(`runs/${outsiders}/comparison?baseline=${complete}`)).status).toBe(404);
});

test("knowing a hash grants nothing, even where a worker has the blob", async () => {
  const farm = await sharedFarm();
  await farm.addWorker(...HOST_WORKER);
  const [ours, theirs] = [
    (await tokenOf(farm, "a", "member", "ours")).secret,
    (await tokenOf(farm, "b", "member", "theirs")).secret,
  ];
  const secret = "the answers";
  const hash = sha256(secret);
  const first = await farm.detach(
    shellEval("cat", numbers(1), "", { "workspace/notes": secret }),
    "sweep",
    ours,
  );
  const own = await farm.detach(shellEval("cat", numbers(1)), "sweep", theirs);
  const [{ spec: stolen }, { spec }] = [
    await farm.api(`/runs/${first}/spec`),
    await farm.api(`/runs/${own}/spec`),
  ];
  const status = async (method: string, path: string, body?: unknown) =>
    (await send(farm, theirs, method, `/v1${path}`, body)).status;

  expect(await status("GET", `/runs/${own}/blobs/${hash}`)).toBe(404);
  expect(
    await (await send(farm, theirs, "POST", "/v1/projects/theirs/blobs/missing", { hashes: [hash] })).json(),
  ).toEqual({ hashes: [hash] });
  expect(await status("PUT", `/projects/theirs/blobs/${hash}`, "a guess")).toBe(409);
  const tree = JSON.stringify([
    { kind: "file", path: "secret", hash, size: secret.length, executable: false },
  ]);
  expect(await status("PUT", `/projects/theirs/blobs/${sha256(tree)}`, tree)).toBe(204);
  for (const workspace of [stolen.workspace, sha256(tree)]) {
    expect(await status("PUT", `/projects/theirs/runs/${randomUUID()}`, { ...spec, workspace })).toBe(409);
    expect(await status("POST", `/runs/${own}/resume`, { ...spec, workspace })).toBe(409);
  }
  expect(await status("PUT", `/projects/theirs/runs/${first}`, spec)).toBe(409);
});

test("tokens are made, listed and revoked on a live store, which contains no secret, and a revoked worker stops", async () => {
  const farm = await sharedFarm();
  const onStore = (...args: string[]) =>
    evalfarm(["token", ...args, "--store", "store"], { cwd: farm.home.root });
  const made = JSON.parse((await onStore("create", "--name", "pool", "--role", "worker", "--json")).stdout);
  const worker = farm.startWorker(HOST_WORKER, { env: { EVALFARM_TOKEN: made.secret } });
  await ready(worker);
  const { stdout: several } = await farm.command(farm.home, [
    "token",
    "create",
    "--name",
    "two",
    "--project",
    "a",
    "--project",
    "b",
  ]);
  expect((await farm.sweep(shellEval("cat", numbers(1)), several.trim()).ended).stderr).toContain(
    "--project: a, b",
  );

  expect((await onStore("list")).stdout).toMatch(
    new RegExp(`${made.id} +pool +worker +all[^]*two +member +a, b`),
  );
  const stored = ["store.db", "store.db-wal"].map((name) => farm.home.read(`store/${name}`)).join("");
  expect([stored.includes(sha256(made.secret)), stored.includes(made.secret)]).toEqual([true, false]);
  expect((await onStore("revoke", made.id)).code).toBe(0);
  expect(await worker.ended).toMatchObject({ code: 2, stderr: expect.stringContaining("refused the token") });
  expect(farm.coordinator.printed.stderr + worker.printed.stderr).not.toMatch(
    /evalfarm_[\da-f]{64}|token-for-the-tests/,
  );
});

test("a coordinator with no token does not listen", async () => {
  const { root } = evalFolder();
  expect(
    await evalfarm(["coordinator", "--store", "store", "--redis", `${root}/none`, "--port", "0"], {
      cwd: root,
    }),
  ).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("evalfarm token create --store store"),
  });
});

test("uploads and request rates have limits, which the command waits out or names", async () => {
  const farm = await sharedFarm(
    {},
    { operator: '[coordinator]\nupload_limit = "1m"\nrequests_per_second = 10' },
  );
  const replies = await Promise.all(numbers(60).map(() => send(farm, ADMIN_TOKEN, "GET", "/v1/me")));
  expect(new Set(replies.map(({ status, headers }) => `${status} ${headers.get("retry-after")}`))).toEqual(
    new Set(["200 null", "429 1"]),
  );

  const files = Object.fromEntries(numbers(15).map(({ id }) => [`workspace/${id}`, id]));
  await farm.detach(shellEval("cat", numbers(1), "", files));
  const large = shellEval("cat", numbers(1), "", { "workspace/large": "x".repeat(30 * 2 ** 20) });
  expect(await farm.sweep(large).ended).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/workspace\/large.*upload_limit of 1 MiB/),
  });
});
