import { execFileSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";

/** All that is below a directory, byte for byte, with modes and links. */
export function treeOf(directory: string, prefix = ""): Record<string, string> {
  const tree: Record<string, string> = {};
  for (const name of readdirSync(directory)) {
    const path = join(directory, name);
    const stat = lstatSync(path);
    if (stat.isDirectory()) Object.assign(tree, { [prefix + name]: "directory" }, treeOf(path, `${prefix}${name}/`));
    else if (stat.isSymbolicLink()) tree[prefix + name] = `link ${readlinkSync(path)}`;
    else tree[prefix + name] = `${stat.mode.toString(8)} ${stat.isFile() ? readFileSync(path, "latin1") : ""}`;
  }
  return tree;
}

/** Runs git as a user would, but with none of this machine's configuration. */
export const git = (cwd: string, ...args: Array<string>) =>
  execFileSync("git", ["-c", "user.name=A", "-c", "user.email=a@example.com", ...args], {
    cwd,
    env: { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1", GIT_CONFIG_GLOBAL: "/dev/null" },
    encoding: "utf8",
    stdio: "pipe",
  });

/** Makes a directory a repository, with its files committed. */
export function commitAll(directory: string, ...initArgs: Array<string>) {
  git(directory, "init", "--template=", ...initArgs);
  git(directory, "add", ".");
  git(directory, "commit", "--allow-empty", "-m", "Start");
}
