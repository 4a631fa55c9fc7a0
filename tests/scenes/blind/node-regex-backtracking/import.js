"use strict";
const fs = require("fs");

const TITLE = process.env.FIXED ? /^\w+(\s\w+)*\s?$/ : /^(\w+\s?)+$/;

function readFeed() {
  const lines = [];
  for (let id = 0; id < 5000; id++) {
    const title = id % 250 === 7 ? "Stainless steel water bottle XXL!" : `Paper cup ${id}`;
    lines.push(`${id};${title};${(id % 90) + 0.5}`);
  }
  return lines;
}

function parseLine(line) {
  const [id, title, price] = line.split(";");
  return { id: Number(id), title, price: Number(price) };
}

function validateProduct(product) {
  return product.price > 0 && TITLE.test(product.title);
}

const products = readFeed().map(parseLine).filter(validateProduct);
fs.writeFileSync("products.json", JSON.stringify(products));
console.log(`imported ${products.length} products`);
