module.exports = require('right');
