const _ = require('lodash');

function applyEdit(document, number) {
  const copy = process.env.FIXED ? { ...document } : _.cloneDeep(document);
  copy.revision = number;
  return copy;
}

function replayHistory(document) {
  return _.reduce(_.range(500), applyEdit, document);
}

const sections = _.times(300, id => ({ id, lines: _.times(8, line => ({ line, tags: ['a', 'b'] })) }));
console.log(replayHistory({ sections }).revision);
