const ms = require("ms");

/** @param {number} milliseconds @returns {string} */
exports.describe = (milliseconds) => ms(milliseconds);

/** @type {string} */
exports.msVersion = require("ms/package.json").version;
