import { ErrorNotice, Link, useAsync, useHashParams } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { FarmApi } from "./api.ts";
import { ComparisonView } from "./comparison-view.tsx";
import { RunView } from "./run-view.tsx";
import { RunsView } from "./runs-view.tsx";
import { IS_LOCAL, SessionContext, TOP_ID } from "./session.ts";
import { SignIn } from "./sign-in.tsx";

/** The token is kept in `sessionStorage`, which ends with the tab. Without a cookie, there is no CSRF. */
const TOKEN_KEY = "evalfarm.token";

function Screen(): JSX.Element {
  const { run, baseline } = useHashParams();
  if (!run) return <RunsView />;
  return baseline ? <ComparisonView id={run} baseline={baseline} /> : <RunView key={run} id={run} />;
}

function SignedIn({ token, signOut }: { token: string; signOut: (why?: string) => void }): JSX.Element {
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
        {!IS_LOCAL && (
          <>
            <span class="hint">{identity && `${identity.name} (${identity.role})`}</span>
            <button type="button" onClick={() => signOut()}>
              Sign out
            </button>
          </>
        )}
      </nav>
      <main>
        <ErrorNotice message={error} />
        {identity && (
          <SessionContext value={{ api, identity }}>
            <Screen />
          </SessionContext>
        )}
      </main>
    </>
  );
}

export function App(): JSX.Element {
  const [{ token, refusal }, setState] = useState<{ token: string | null; refusal?: string }>({
    token: IS_LOCAL ? "" : sessionStorage.getItem(TOKEN_KEY),
  });
  const signIn = (given: string): void => {
    sessionStorage.setItem(TOKEN_KEY, given);
    setState({ token: given });
  };
  const signOut = (why?: string): void => {
    sessionStorage.removeItem(TOKEN_KEY);
    setState({ token: null, refusal: why });
  };
  if (token === null) return <SignIn refusal={refusal} onToken={signIn} />;
  return <SignedIn token={token} signOut={signOut} />;
}
