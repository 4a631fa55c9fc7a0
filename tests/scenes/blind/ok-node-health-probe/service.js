"use strict";
const fs = require("fs");
const http = require("http");

http.createServer((_, response) => response.end("ok\n")).listen(28508, "127.0.0.1", () => fs.writeFileSync("ready", ""));
