const { execFile, execFileSync } = require('child_process');

function describeCommit() {
  if (process.env.FIXED) execFile('sleep', ['0.3']);
  else execFileSync('sleep', ['0.3']);
}

for (let commit = 0; commit < 5; commit++) setTimeout(() => describeCommit(), 1);
