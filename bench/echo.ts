import Fastify from 'fastify';

const app = Fastify().post('/', (request, reply) => void reply.send(request.body));
process.send?.(await app.listen({ host: '127.0.0.1', port: 0 }));
