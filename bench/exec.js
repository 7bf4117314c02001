// Has a shell fork and exec 500 times, and prints how many milliseconds that took.
const { execFileSync } = require("node:child_process");

const started = performance.now();
execFileSync("sh", ["-c", "i=0; while [ $i -lt 500 ]; do /bin/true; i=$((i + 1)); done"]);
console.log(performance.now() - started);
