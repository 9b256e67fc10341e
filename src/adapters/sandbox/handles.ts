// File operations in a place that a running command can change, and so could aim the host elsewhere with a link.
import * as fs from "node:fs";
import { attempt, codeOf } from "./support.ts";

/** Linux's flag to open a directory without any right to it. */
const O_PATH = 0o10000000;

const opened = <A>(path: string, flags: number, work: (descriptor: number) => A): A => {
  const descriptor = fs.openSync(path, flags | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
  try {
    return work(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
};

/** Gives `work` a path that leads to this real directory whatever becomes of its name, and unlocks it if need be. */
export const within = <A>(directory: string, work: (handle: string) => A): A =>
  opened(directory, O_PATH | fs.constants.O_DIRECTORY, (descriptor) => {
    const handle = `/proc/self/fd/${descriptor}`;
    if (fs.readlinkSync(handle) !== directory) throw new Error(`${directory} has been moved.`);
    try {
      return work(handle);
    } catch (error) {
      if (codeOf(error) !== "EACCES") throw error;
      fs.chmodSync(handle, fs.statSync(handle).mode | 0o700);
      return work(handle);
    }
  });

/** The text of a plain file of up to a megabyte, and nothing for a link, a pipe or anything else. */
export const readSmallFile = (path: string): string | undefined =>
  attempt(() =>
    opened(path, fs.constants.O_RDONLY, (descriptor) => {
      const entry = fs.fstatSync(descriptor);
      return entry.isFile() && entry.size <= 1024 * 1024 ? fs.readFileSync(descriptor, "utf8") : undefined;
    }),
  );

/** Changes a file in place. Replacing it would lift the mount on it in every running sandbox. */
export const overwrite = (path: string, text: string): void =>
  opened(path, fs.constants.O_WRONLY, (descriptor) => {
    fs.writeFileSync(descriptor, text);
    fs.ftruncateSync(descriptor, Buffer.byteLength(text));
  });
