import { type Timestamp, timestampFromDate } from "@bufbuild/protobuf/wkt";
import { InvalidError } from "./errors.js";

export interface Period {
  /** Only runs that were stored from this time on. */
  since?: Date;
  /** Only runs that were stored before this time. */
  until?: Date;
}

/** The fields of a request that name this period. */
export function period({ since, until }: Period): { startTime?: Timestamp; endTime?: Timestamp } {
  return { startTime: timestamp("since", since), endTime: timestamp("until", until) };
}

function timestamp(option: string, time: Date | undefined): Timestamp | undefined {
  if (time === undefined) return undefined;
  if (!(time instanceof Date) || Number.isNaN(time.getTime())) {
    throw new InvalidError(`${option} is not a valid Date`);
  }
  return timestampFromDate(time);
}
