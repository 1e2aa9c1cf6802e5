import { ErrorNotice, useTitle } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { useState } from "preact/hooks";

interface SignInProps {
  refusal: string | undefined;
  onToken(this: void, token: string): void;
}

export function SignIn({ refusal, onToken }: SignInProps): JSX.Element {
  useTitle("Sign in · evalfarm");
  const [typed, setTyped] = useState("");
  const [problem, setProblem] = useState<string>();
  const submit = (event: Event): void => {
    event.preventDefault();
    // Only printable ASCII can go in a header.
    if (/^[!-~]+$/.test(typed.trim())) onToken(typed.trim());
    else setProblem("That is not a token, since a token has no spaces or accents. Paste it again.");
  };
  return (
    <main>
      <form class="card sign-in" onSubmit={submit}>
        <h1>evalfarm</h1>
        <p class="hint">
          Your farm's admin makes tokens with "evalfarm token create". This tab keeps yours until it is
          closed.
        </p>
        <div class="controls">
          <label class="field wide">
            Token
            <input
              type="password"
              required
              autofocus
              autocomplete="off"
              value={typed}
              onInput={(event) => setTyped(event.currentTarget.value)}
            />
          </label>
          <button type="submit">Sign in</button>
        </div>
        <ErrorNotice message={problem ?? refusal} />
      </form>
    </main>
  );
}
