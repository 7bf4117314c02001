import { expect, test } from "vitest";
import { greet } from "./greet";

test("says how long it took", () => {
  expect(greet(2000)).toBe("Ready in 2s");
});
