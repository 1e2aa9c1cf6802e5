const STARTS_A_CONTAINER =
  /docker\.sock|docker daemon|docker sandbox|DockerException|docker environment|container runtime strategy|\b(?:docker|podman)(?:-compose)?['"]?:? (?:command )?not found|No such file or directory: ['"](?:docker|podman)|spawn (?:docker|podman) ENOENT/i;

export const NO_NESTED_CONTAINERS =
  "A sandbox cannot start containers: an engine would let it out. Make that container the sandbox: name it in [sandbox] image, or in each case's image, and have the suite run its commands directly (with Inspect, --sandbox local). The recipe is in docs/guides/use-an-existing-suite.md";

/** Advice to append to a message if a command's output shows that it tried to start a container. Otherwise empty. */
export function containerHint(printed: string): string {
  return STARTS_A_CONTAINER.test(printed) ? ` ${NO_NESTED_CONTAINERS}.` : "";
}
