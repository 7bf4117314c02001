#!/usr/bin/env node
console.log(require("./index.js").describe(Number(process.argv[2])));
