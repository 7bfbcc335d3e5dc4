// The tables as the newest migration leaves them. SQLite and PostgreSQL share every query, so there are no
// booleans, and text that others wrote goes through `toColumn`.
import type { ColumnType } from 'kysely';

/** PostgreSQL's driver reads a bigint as a string. Pass it through `Number`. */
type BigInteger = ColumnType<number | string, number, number>;

export interface StoreOwnerColumns {
  tenant: string;
  user_id: string;
  mod: string;
}

export interface Tables {
  migrations: { number: number };
  /** One row for each `$.store`. Writers lock it, and it outlives its entries so that versions never repeat. */
  stores: StoreOwnerColumns & {
    /** The sum of its entries' `chars`. */
    chars: number;
    last_version: BigInteger;
  };
  store_entries: StoreOwnerColumns & {
    key: string;
    /** What the entry adds to the store's JSON: `"key":value,`. */
    chars: number;
    version: BigInteger;
    /** The version that created the key, which orders the keys. */
    first_version: BigInteger;
    /** JSON. */
    value: string;
  };
}
