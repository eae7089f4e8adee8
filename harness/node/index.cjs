const { ReaderError, serve } = require("./adapter.cjs");
const { check } = require("./gate.cjs");

module.exports = { ReaderError, check, serve };
