/** The person's defaults for `Date` and `Intl`. What is left out stays the worker's: UTC and en-US. */
export interface Region {
  /** An IANA name such as `Europe/Berlin`, or an offset such as `+05:30`. */
  timeZone?: string;
  /** A BCP 47 tag. */
  locale?: string;
}
