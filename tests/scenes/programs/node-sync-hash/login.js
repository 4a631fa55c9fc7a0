const crypto = require('crypto');
const http = require('http');

function checkPassword(password, done) {
  if (process.env.FIXED) return crypto.pbkdf2(password, 'salt', 150000, 32, 'sha512', done);
  done(null, crypto.pbkdf2Sync(password, 'salt', 150000, 32, 'sha512'));
}

const server = http.createServer(function handleLogin(request, response) {
  checkPassword(request.url, (_, key) => response.end(key));
});
server.listen(0, '127.0.0.1', () => {
  let left = 16;
  for (let user = 0; user < 16; user++) {
    http.get({ host: '127.0.0.1', port: server.address().port, path: `/${user}`, agent: false }, reply => {
      reply.resume().on('end', () => --left || server.close());
    });
  }
});
