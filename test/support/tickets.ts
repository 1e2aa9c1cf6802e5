/** Support tickets for the climbs of real tools. Each queue has a word that its tickets hold. */
const WORDS = { billing: "invoice", shipping: "parcel", account: "password" };

const PHRASES = {
  tuning: ["Something is wrong with my WORD", "Where did the WORD go this time"],
  held: ["Nobody answers about the WORD", "That WORD never reached me", "I need a new WORD by Friday"],
};

export const TICKETS = Object.entries(PHRASES).flatMap(([part, phrases]) =>
  Object.entries(WORDS).flatMap(([queue, word]) =>
    phrases.map((phrase, index) => ({
      id: `${part}-${queue}-${index}`,
      text: phrase.replace("WORD", word),
      queue,
    })),
  ),
);

/** Routes a third of the tickets. */
export const FIRST_RULE = "invoice -> billing\n";

/** A proposer that prints the failures that it is given, and fixes the other 4 tuning and 6 held-out tickets. */
export const proposeRules = (file: string) =>
  `cat "$1"; printf 'parcel -> shipping\\npassword -> account\\n' >> ${file}\n`;

export const splitFile = (heldOut: string) =>
  JSON.stringify({ schema_version: "evalarc.case-split.v1", held_out: [heldOut] });
