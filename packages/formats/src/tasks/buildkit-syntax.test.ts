import { expect, test } from "vitest";
import { buildKitSyntaxIn } from "./buildkit-syntax.ts";

test.each([
  ["RUN cat <<EOF > /a\nhi\nEOF", "a heredoc"],
  ["run true && \\\r\n  # why\r\n  cat > /a <<-'END'\r\nEND", "a heredoc"],
  ['COPY <<"EOF" /a\nEOF', "a heredoc"],
  ["RUN --mount=type=cache,target=/c make", "--mount"],
  ["COPY --chown=1 --chmod=755 a /a", "--chmod"],
  ["COPY --from=build --chown=1 a /a", undefined],
  ["RUN pip install --no-cache-dir a", undefined],
  ["RUN echo 'cout <<endl;' > a.cc && echo \"a <<b\" && bash -c 'cat <<<x'", undefined],
  ["RUN cat <<<word; echo $((1 << 2))\n# RUN cat <<EOF", undefined],
])("%j needs BuildKit for %s", (instructions, found) => {
  expect(buildKitSyntaxIn(`FROM base\n${instructions}\n`)).toBe(
    found && `BuildKit (${found} in a Dockerfile)`,
  );
});
