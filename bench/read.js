// Reads every file under node_modules, and prints how many milliseconds that took.
const fs = require("node:fs");

/** @param {string} dir @returns {void} */
function readAll(dir) {
  for (const entry of fs.readdirSync(dir, { withFileTypes: true })) {
    if (entry.isDirectory()) readAll(`${dir}/${entry.name}`);
    else if (entry.isFile()) fs.readFileSync(`${dir}/${entry.name}`);
  }
}

const started = performance.now();
readAll("node_modules");
console.log(performance.now() - started);
