// The prelude's own functions that a mod can hold, such as the methods of `$`. A snapshot has only how to ask for each.

export type Recipe =
  | ['method', name: string, form: string]
  | ['dispose', method: string, name: unknown]
  | ['cancel', timer: number]
  | ['element', surface: string, name: string]
  | ['resolve']
  | ['on'];

export const recipes = new WeakMap<object, Recipe>();

export function withRecipe<T extends object>(value: T, ...recipe: Recipe): T {
  recipes.set(value, recipe);
  return value;
}
