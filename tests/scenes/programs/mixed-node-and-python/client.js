const http = require('http');

function rank(left) {
  if (left) http.get('http://127.0.0.1:28473/', reply => reply.resume().on('end', () => rank(left - 1)));
}
rank(6);
