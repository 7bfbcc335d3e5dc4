#!/usr/bin/env node
// The rest is imported only after this check, since an older Node cannot even parse it.
if (parseInt(process.versions.node) < 24) {
  console.error(`modhost needs Node 24 or later, and this is ${process.version}.`);
  process.exit(1);
}

const { program } = await import('./program.ts');
await program.parseAsync();
