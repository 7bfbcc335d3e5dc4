/** Each role may do all that those before it may. */
export const ROLES = ['client', 'admin', 'operator'] as const;

export type Role = (typeof ROLES)[number];

export const mayActAs = (held: Role, needed: Role): boolean => ROLES.indexOf(held) >= ROLES.indexOf(needed);
