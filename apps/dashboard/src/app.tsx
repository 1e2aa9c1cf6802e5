import { ErrorNotice, Link, useAsync, useHashParams } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { FarmApi } from "./api.ts";
import { ComparisonView } from "./comparison-view.tsx";
import { FarmView } from "./farm-view.tsx";
import { RunView } from "./run-view.tsx";
import { type UserSession, TOP_ID } from "./session.ts";
import { SignIn } from "./sign-in.tsx";

/** In `sessionStorage`, which ends with the tab. With no cookie, no other site can act as the user. */
const TOKEN_KEY = "evalfarm.token";

function Screen({ session }: { session: UserSession }): JSX.Element {
  const { run, baseline } = useHashParams();
  if (!run) return <FarmView session={session} />;
  if (!baseline) return <RunView key={run} id={run} session={session} />;
  return <ComparisonView id={run} baseline={baseline} session={session} />;
}

function SignedIn({
  token,
  signOut,
}: {
  token: string;
  signOut(this: void, why?: string): void;
}): JSX.Element {
  const api = useMemo(
    () => new FarmApi(token, () => signOut("The farm refused the token: it is unknown or revoked.")),
    [token],
  );
  const { value: identity, error } = useAsync(token, async () => {
    const own = await api.identity();
    if (own.role === "worker") signOut("That is a worker's token. Use a viewer's, a member's or an admin's.");
    return own;
  });
  return (
    <>
      <nav class="top" id={TOP_ID} tabIndex={-1} aria-label="Dashboard">
        <b>evalfarm</b>
        <Link to={{}} at={TOP_ID}>
          Runs
        </Link>
        <span class="hint">{identity && `${identity.name} (${identity.role})`}</span>
        <button type="button" onClick={() => signOut()}>
          Sign out
        </button>
      </nav>
      <main>
        <ErrorNotice message={error} />
        {identity && <Screen session={{ api, identity }} />}
      </main>
    </>
  );
}

export function App(): JSX.Element {
  const [{ token, refusal }, setState] = useState<{ token: string | null; refusal?: string }>({
    token: sessionStorage.getItem(TOKEN_KEY),
  });
  const signIn = (given: string): void => {
    sessionStorage.setItem(TOKEN_KEY, given);
    setState({ token: given });
  };
  const signOut = (why?: string): void => {
    sessionStorage.removeItem(TOKEN_KEY);
    setState({ token: null, refusal: why });
  };
  return token === null ? (
    <SignIn refusal={refusal} onToken={signIn} />
  ) : (
    <SignedIn token={token} signOut={signOut} />
  );
}
