"use strict";
const http = require("http");
const { setTimeout: pause } = require("timers/promises");

function probe() {
  return new Promise((resolve, reject) => {
    http
      .get("http://127.0.0.1:28508/health", (response) => {
        response.resume().on("end", () => resolve(response.statusCode));
      })
      .on("error", reject);
  });
}

async function main() {
  for (let sample = 0; sample < 8; sample++) {
    if (sample > 0) await pause(250);
    console.log(await probe());
  }
}

main();
