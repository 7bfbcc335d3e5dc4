// What the loader learns of a mod, in the form that the API hands on to clients.

export interface StateName {
  plugin: string;
  key: string;
}

export interface Uses {
  events: string[];
  calls: string[];
  env: { reads: string[]; writes: string[] };
  state: { reads: StateName[]; writes: StateName[] };
}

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
