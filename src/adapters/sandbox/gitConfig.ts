/** A line of a git configuration. One that is not as git itself would write it has no `name`. */
interface Line {
  readonly text: string;
  /** The header that it is under, as written. */
  readonly header: string;
  /** As git spells it, such as `branch.main.remote`. */
  readonly name?: string;
  readonly value?: string;
}

const HEADER = /^\[(\w+)(?: "([^"\\\p{Cc}]+)")?\]$/u;
const SETTING = /^[ \t]*([\w-]+) = ([^"\\#;\p{Cc}]*|"[^"\\\p{Cc}]*")$/u;

const parse = (config: string): ReadonlyArray<Line> => {
  let header = "";
  return config.split("\n").map((text) => {
    if (text.trimStart().startsWith("[")) header = text;
    const [, section, subsection] = HEADER.exec(header) ?? [];
    const [, key, value] = SETTING.exec(text) ?? [];
    if (section === undefined || key === undefined || value === undefined) return { text, header };
    const name = [section.toLowerCase(), subsection ?? [], key.toLowerCase()].flat().join(".");
    return { text, header, name, value: value.replaceAll('"', "") };
  });
};

const isLayout = ({ text }: Line) => text === "" || HEADER.test(text);

/** These settings as text, each run of them under its header. */
const write = (settings: ReadonlyArray<Line>) =>
  settings
    .map(({ header, text }, at) => `${header === settings[at - 1]?.header ? "" : `${header}\n`}${text}\n`)
    .join("");

/** Whether a line names a branch's upstream. Git takes a remote that is not among `settings` for a path or an address. */
const upstreamAmong = (settings: ReadonlyArray<Line>) => {
  const names = new Set(settings.map(({ name }) => name));
  return ({ name = "", value }: Line) =>
    /^branch\..+\.(merge|rebase)$/.test(name) ||
    (/^branch\..+\.remote$/.test(name) && (value === "." || names.has(`remote.${value}.url`)));
};

/** What may stay in a new repository. None of it names a program, or a place on this machine that could have hooks. */
const INERT: ReadonlyArray<readonly [name: RegExp, value: RegExp]> = [
  [/^core\.(repositoryformatversion|filemode|logallrefupdates|ignorecase|symlinks|autocrlf)$/, /^\w+$/],
  [/^extensions\.(objectformat|refstorage)$/, /^\w+$/],
  [/^(core\.bare|commit\.gpgsign)$/, /^false$/],
  [/^user\.(name|email)$/, /^/],
  [/^remote\.[\w-]+\.url$/, /^((https?|ssh):\/\/\w|\w+@\w[\w.-]*:)\S+$/],
  [/^remote\.[\w-]+\.fetch$/, /^\+?refs\/[^\s:]+:refs\/remotes\/\S+$/],
];

/** A new repository's configuration without what could make git run a program, or `undefined` if it has none of that. */
export const disarm = (config: string): string | undefined => {
  const lines = parse(config).filter((line) => !isLayout(line));
  const inert = new Set(
    lines.filter(({ name = "", value = "" }) => INERT.some(([key, values]) => key.test(name) && values.test(value))),
  );
  const isUpstream = upstreamAmong([...inert]);
  const kept = lines.filter((line) => inert.has(line) || isUpstream(line));
  return kept.length === lines.length ? undefined : write(kept);
};

/**
 * Carries into `current` what `draft` changed about the branches of `base`. It is `undefined` if the draft does more than
 * name upstreams, and rename or delete branches.
 */
export const mergeBranches = (base: string, draft: string, current: string): string | undefined => {
  const [before, after, present] = [parse(base), parse(draft), parse(current)];
  const identity = (line: Line) => `${line.header}\n${line.text}`;
  const without = (lines: ReadonlyArray<Line>, others: ReadonlyArray<Line>) => {
    const known = new Set(others.map(identity));
    return lines.filter((line) => !isLayout(line) && !known.has(identity(line)));
  };
  const isOfBranch = ({ name }: Line) => name?.startsWith("branch.") === true;
  const [added, removed] = [without(after, before), without(before, after)];
  // A renamed branch takes all of its settings along.
  const moved = new Set(removed.map(({ text }) => text));
  const isUpstream = upstreamAmong(present);
  if (!removed.every(isOfBranch)) return undefined;
  if (!added.every((line) => isUpstream(line) || (isOfBranch(line) && moved.has(line.text)))) return undefined;

  const gone = new Set(removed.map(identity));
  const staying = present.filter((line) => !gone.has(identity(line)));
  const emptied = new Set(removed.map(({ header }) => header));
  for (const line of staying) if (!isLayout(line)) emptied.delete(line.header);
  const kept = staying.filter(({ text }) => !emptied.has(text)).map(({ text }) => text);
  return `${kept.join("\n").trimEnd()}\n${write(without(added, staying))}`;
};
