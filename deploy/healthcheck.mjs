// The image's health check. It sees the container's variables, and not the server's flags.
import http from 'node:http';
import https from 'node:https';

const { MODHOST_PORT, MODHOST_TLS_CERT } = process.env;
// It sends no key, and no certificate names this address.
const target = { host: '127.0.0.1', port: MODHOST_PORT || 7420, path: '/readyz', rejectUnauthorized: false };

(MODHOST_TLS_CERT ? https : http)
  .get(target, ({ statusCode }) => process.exit(statusCode === 200 ? 0 : 1))
  .on('error', ({ message }) => {
    console.error(message);
    process.exit(1);
  });
