const assert = require("node:assert");
const test = require("node:test");
const clock = require("@example/clock");

test("each workspace gets its own version of a dependency", () => {
  assert.equal(clock.msVersion, "2.0.0");
  assert.equal(require("ms/package.json").version, "2.1.3");
});
