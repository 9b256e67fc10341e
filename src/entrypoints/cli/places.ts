// Where the command line keeps its own files.
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";

/** Our directory in one of XDG's, and in its usual place. The specification has a relative path ignored. */
const xdg = (variable: string, usual: string): readonly [inUse: string, usual: string] => {
  const [moved = "", byDefault] = [process.env[variable], join(homedir(), usual, "turnwise")];
  return [isAbsolute(moved) ? join(moved, "turnwise") : byDefault, byDefault];
};

const configFiles = () => xdg("XDG_CONFIG_HOME", ".config").map((directory) => join(directory, "config.json"));
const stateDirectories = () => xdg("XDG_STATE_HOME", ".local/state");

/** The user's configuration file. */
export const configFile = (): string => configFiles()[0] as string;

/** Where transcripts go when nothing else says. */
export const defaultStore = (): string => join(stateDirectories()[0], "sessions");

/** Where each session's backend is noted. */
export const notesDirectory = (): string => join(stateDirectories()[0], "backends");

/** All that tells a later command what to run or allow, also in a shell without the XDG variables. */
export const trustedPaths = (): ReadonlyArray<string> => [
  // The file is named besides its directory, since it may be a link into a repository of dotfiles.
  ...configFiles().flatMap((file) => [dirname(file), file]),
  ...stateDirectories().map((directory) => join(directory, "backends")),
];
