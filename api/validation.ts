import { Ajv } from 'ajv';
import type { FastifySchemaCompiler } from 'fastify';

// Fastify's own settings would turn "5" into 5 and drop unknown keys in silence. Only a URL or a header,
// where all is text, is coerced.
const exact = new Ajv({ strict: false });
const fromText = new Ajv({ strict: false, coerceTypes: true });

export const compileValidator: FastifySchemaCompiler<object> = ({ schema, httpPart }) =>
  (httpPart === 'body' ? exact : fromText).compile(schema);
