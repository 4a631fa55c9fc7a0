"use strict";
const fs = require("fs/promises");

async function withDeadline(work, milliseconds) {
  let timer;
  const deadline = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error("timed out")), milliseconds);
  });
  const result = await Promise.race([work, deadline]);
  if (process.env.FIXED) clearTimeout(timer);
  return result;
}

async function main() {
  const settings = JSON.parse(await withDeadline(fs.readFile("settings.json", "utf8"), 2000));
  const lines = Object.entries(settings).map(([key, value]) => `${key.toUpperCase()}=${value}\n`);
  await fs.writeFile("service.env", lines.join(""));
  console.log("wrote service.env");
}

main();
