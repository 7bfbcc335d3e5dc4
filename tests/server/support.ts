import { until } from '../support/server.ts';

/** A step's failures, each as "mod kind outcome". */
export const failuresOf = (step) =>
  step.failures.map(({ mod, kind, outcome }) => `${mod} ${kind} ${outcome}`);

export const modIn = async (session, name) => (await session.read()).mods.find((mod) => mod.name === name);

export const logLine = (session, pattern) =>
  until(async () => (await session.feed()).find(({ type, text }) => type === 'log' && pattern.test(text)));

/** Source text that takes memory until its isolate is ended. */
export const HOG = 'for (const kept = []; ; ) kept.push(new Array(1e6).fill(0));';

/** A mod that answers the tool Count with how often it has, which shows whether it kept its isolate. */
export const COUNTER = `
  let count = 0;
  on('tool.call', { tool: 'Count' }, () => ({ result: ++count }));`;

export const countIn = async (session) => (await session.callTool({ tool: 'Count' })).result.result;
