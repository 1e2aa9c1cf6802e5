const MOST_REMEMBERED = 1000;

/** For what is slow to make, and often asked for again. */
export function remembering<Made>(make: (key: string) => Made): (key: string) => Made {
  const made = new Map<string, Made>();
  return (key) => {
    if (made.size > MOST_REMEMBERED) made.clear();
    const value = made.get(key) ?? make(key);
    made.set(key, value);
    return value;
  };
}
