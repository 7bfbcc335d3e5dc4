// What the loader learns of a mod, in the form that the API hands on to clients.

export interface StateName {
  plugin: string;
  key: string;
}

/** What a mod's calls reach. A list holds `*` where the source does not tell, and `${options.KEY}` where an option does. */
export interface Targets {
  /** The first word of each command. One that the mod ships starts with `${CLAUDE_PLUGIN_ROOT}`. */
  programs: string[];
  hosts: string[];
  /** Places outside the project, each with all that is beneath it: `~/x`, `/tmp/x`, `$TMPDIR/x` or `../x`. */
  paths: string[];
  /** MCP servers. */
  servers: string[];
  /** The variables that it sets for a program, of those that decide which code the program loads. */
  variables: string[];
  /** The kinds of file access that it needs. Reading its own files needs none. */
  files: ('read' | 'write')[];
}

/** A call that put `*` in a list of targets. */
export interface UnknownTarget {
  kind: Exclude<keyof Targets, 'files'>;
  file: string;
  line: number;
}

export interface Uses {
  events: string[];
  /** The patterns among `events` that have a guard: a hook that may do more than watch. */
  guards: string[];
  calls: string[];
  env: { reads: string[]; writes: string[] };
  state: { reads: StateName[]; writes: StateName[] };
  targets: Targets;
  unknownTargets: UnknownTarget[];
}

/** The uses of a plugin that has no hooks module. */
export const NO_USES: Uses = {
  events: [],
  guards: [],
  calls: [],
  env: { reads: [], writes: [] },
  state: { reads: [], writes: [] },
  targets: { programs: [], hosts: [], paths: [], servers: [], variables: [], files: [] },
  unknownTargets: [],
};

export interface OptionField {
  type: 'string' | 'number' | 'boolean' | 'directory' | 'file';
  title: string;
  description?: string;
  default?: unknown;
  required?: boolean;
  sensitive?: boolean;
  multiple?: boolean;
  min?: number;
  max?: number;
  options?: string[];
}

export interface Finding {
  /** From the mod's root. */
  file: string;
  line?: number;
  column?: number;
  /** The field of a JSON file. */
  field?: string;
  message: string;
}
