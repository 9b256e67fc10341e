import { Buffer } from "node:buffer";

const HEADER_BYTES = 12;
/** Two times, the device, the inode, the mode, the owner, the group and the size. */
const STAT_BYTES = 40;
const EXTENDED_FLAG = 0x4000;
const MAX_PATH_BYTES = 4096;

/**
 * The paths in a git index of version 2, 3 or 4, as gitformat-index(5) lays it out. Of a damaged one, those before the
 * damage. Reading the file spares a search from running git, and with it the repository's configuration.
 */
export const pathsInIndex = (index: Buffer, hashBytes: number): ReadonlyArray<string> => {
  if (index.length < HEADER_BYTES || index.toString("latin1", 0, 4) !== "DIRC") return [];
  const [version, count] = [index.readUInt32BE(4), index.readUInt32BE(8)];
  const paths: Array<string> = [];
  let previous = "";
  for (let entry = HEADER_BYTES; paths.length < count;) {
    const flags = entry + STAT_BYTES + hashBytes;
    if (flags + 2 > index.length) break;
    let start = flags + (index.readUInt16BE(flags) & EXTENDED_FLAG ? 4 : 2);
    // Version 4 says how many bytes to take off the path before, and gives only what follows them.
    let dropped = version === 4 ? -1 : previous.length;
    for (let more = version === 4; more; start++) {
      const byte = index[start] ?? 0;
      dropped = (dropped + 1) * 0x80 + (byte & 0x7f);
      more = byte > 0x7f;
    }
    const end = index.indexOf(0, start);
    if (end < 0) break;
    previous = previous.slice(0, previous.length - dropped) + index.toString("latin1", start, end);
    if (previous.length > MAX_PATH_BYTES) break;
    paths.push(/^[ -~]*$/.test(previous) ? previous : Buffer.from(previous, "latin1").toString());
    entry = version === 4 ? end + 1 : entry + ((end - entry + 8) & ~7);
  }
  return paths;
};
