/** The image of a relay, unless EVALFARM_RELAY_IMAGE names another. */
export const PUBLISHED_RELAY_IMAGE = "node:22-slim";
