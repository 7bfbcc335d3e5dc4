// Runs as another project installs modhost, before an old Node would try, and fail, to compile isolated-vm.
import { existsSync } from 'node:fs';

const has = (path) => existsSync(new URL(path, import.meta.url));

function stop(message) {
  console.error(message);
  process.exit(1);
}

// A checkout finds its own Node, and builds itself.
if (!has('task.mjs')) {
  if (parseInt(process.versions.node) < 24)
    stop(`modhost needs Node 24 or later, and this is ${process.version}.`);
  if (!has('../dist/cli.js'))
    stop('This modhost was packed before it was built. Pack it again, with scripts on.');
}
