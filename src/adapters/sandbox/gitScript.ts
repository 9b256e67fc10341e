import { shellWord } from "../../domain/processes.ts";

/** Where a sandbox has the script. Only root could put something at that path outside. */
export const FRONT_DIRECTORY = "/run/turnwise/bin";

/** The writable side of the copy that a sandbox shows as the repository's configuration. */
export const DRAFT = "/run/turnwise/config";

// Git checks a working tree out file by file and carries on past a failure, and it has no hook that comes before.
// So this lists what a command would write, as NUL-ended paths, from the top of the repository or the root.
const TOUCHED = `
changed() { ask diff --name-only -z --no-renames --no-relative --ignore-submodules "$@" -- "\${paths[@]}"; }
touched() {
  local revision
  case $verb in
    switch | checkout)
      [[ $verb == switch ]] && has '--orphan.*' && ask ls-files -z --full-name :/
      for revision in "\${revisions[@]}"; do changed HEAD "$revision"; done ;;
    reset) has '--(hard|merge|keep)' && changed "\${revisions[0]-HEAD}" ;;
    merge) changed "HEAD...\${revisions[0]-@{upstream\\}}" ;;
    rebase)
      for revision in "\${revisions[@]-@{upstream\\}}"; do
        ask merge-base --is-ancestor "$revision" HEAD && ! has '--onto.*' || changed HEAD "$revision"
      done ;;
    pull) git "\${before[@]}" fetch "\${operands[@]}" >&2 && changed HEAD...FETCH_HEAD ;;
    cherry-pick | revert) ask show --name-only -z --no-renames --no-relative --format= "\${operands[@]}" ;;
    stash)
      case \${operands[0]-push} in
        pop | apply) ask stash show --name-only -z --no-renames --no-relative -u "\${operands[@]:1}" ;;
        push | save)
          changed HEAD
          local others=(ls-files -z --full-name --others)
          has '-[a-z]*u[a-z]*|--include-untracked' && ask "\${others[@]}" --exclude-standard -- "\${paths[@]-:/}"
          has '-[a-z]*a[a-z]*|--all' && ask "\${others[@]}" --directory -- "\${paths[@]-:/}" ;;
      esac ;;
    worktree)
      [[ \${operands[0]} == @(add|move|remove) && \${operands[1]} ]] &&
        (cd "$top/$(ask rev-parse --show-prefix)" && realpath -mz -- "\${operands[1]}/.git") ;;
    clean)
      has '-[a-zA-Z]*n[a-zA-Z]*|--dry-run' && return
      local line prefix=$(ask rev-parse --show-prefix)
      LC_ALL=C ask -c core.quotePath=false clean -n "\${leading[@]}" --no-quiet -- "\${explicit[@]}" |
        while IFS= read -r line; do [[ $line == 'Would remove '* ]] && printf '%s\\0' "$prefix\${line:13}"; done ;;
  esac
}`;

const REFUSE = `
is_fixed() {
  local entry directory=$1
  for entry in "\${fixed[@]}"; do [[ $1/ == "$entry"/* ]] && return; done
  until [[ -d $directory && ! -h $directory || -z $directory ]]; do directory=\${directory%/*}; done
  [[ ! -w $directory/ ]]
}
refuse_partial() {
  local top name blocked=() advice='Ask the user to run it.'
  top=$(ask rev-parse --show-toplevel) || return
  while IFS= read -rd '' name; do
    if [[ $name == /* ]]; then is_fixed "$name"; else is_fixed "$top/\${name%/}"; fi && blocked+=("$name")
  done < <(touched)
  (( \${#blocked[@]} )) || return
  [[ "$verb \${operands[0]}" == 'worktree add' ]] && advice='Put it in $TMPDIR, or in the working directory.'
  [[ $verb == clean ]] && advice='Leave them out with -e.'
  [[ $verb == stash && \${operands[0]} != @(pop|apply) ]] && advice="Leave them out, as in: git stash push -- . ':!PATH'"
  echo "git $verb did not run, because it would stop half way. The sandbox does not let it change these protected or outside paths (\${#blocked[@]}):"
  printf '\\t%s\\n' "\${blocked[@]:0:10}"
  echo "$advice"
  exit 1
} >&2`;

// Git replaces its configuration by a rename, which a mount forbids. So it gets a directory of links with a copy in it.
const WITH_DRAFT = `
with_draft() {
  local common shadow entry status
  common=$(ask rev-parse --path-format=absolute --git-common-dir) && [[ $common/config -ef ${DRAFT} ]] || return
  shadow=$(mktemp -d -p /tmp) && ln -s "$common"/* "$shadow" && rm "$shadow/config" && cp ${DRAFT} "$shadow" || return
  # A hook may run git in other repositories, so it must not inherit the detour.
  mkdir "$shadow/.hooks"
  for entry in "$(ask rev-parse --path-format=absolute --git-path hooks)"/!(*.sample); do
    [[ -f $entry && -x $entry ]] || continue
    printf '#!%s\\nunset GIT_COMMON_DIR GIT_CONFIG_PARAMETERS\\nexec %q "$@"\\n' "$BASH" "$entry" > "$shadow/.hooks/\${entry##*/}"
    chmod +x "$shadow/.hooks/\${entry##*/}"
  done
  GIT_COMMON_DIR=$shadow git -c core.hooksPath="$shadow/.hooks" "$@"
  status=$?
  cat "$shadow/config" > ${DRAFT}
  rm "$shadow/config"
  for entry in "$shadow"/*; do [[ -h $entry ]] || mv -f "$entry" "$common"; done
  for entry in "$common"/worktrees/*/gitdir; do
    [[ $(<"$(<"$entry")") == "gitdir: $shadow/"* ]] && echo "gitdir: \${entry%/*}" > "$(<"$entry")"
  done 2>/dev/null
  rm -rf "$shadow"
  exit $status
}
writes_config() {
  case $verb in
    switch | checkout | branch | worktree)
      [[ $verb == branch ]] && has '-[a-zA-Z]*[umMcCdD].*|--(set-upstream-to.*|unset-upstream|move|copy|delete)' && return
      [[ $tracks ]] || has '-t|--track.*' || [[ $(ask config branch.autoSetupMerge) == @(always|inherit) ]] ;;
    push) has '-[a-z]*u[a-z]*|--set-upstream' || [[ $(ask config --bool push.autoSetupRemote) == true ]] ;;
    pull | fetch) has --set-upstream ;;
    *) false ;;
  esac
}`;

const MAIN = `
PATH=\${PATH//${FRONT_DIRECTORY.replaceAll("/", "\\/")}:}
given=("$@") before=() leading=() options=() operands=() revisions=() explicit=() paths=() tracks=
ask() { git "\${before[@]}" "$@" 2>/dev/null </dev/null; }
has() { local option; for option in "\${options[@]}"; do [[ $option =~ ^($1)$ ]] && return; done; false; }

while [[ $1 == -* ]]; do
  [[ $1 == @(-[cC]|--git-dir|--work-tree|--namespace) ]] && before+=("$1") && shift
  before+=("$1")
  shift
done
verb=$1
shift
case $verb in
  switch | checkout | reset | merge | rebase | pull | cherry-pick | revert | stash | clean | branch | worktree | push | fetch) ;;
  remote)
    # These change references first, and the configuration last.
    if [[ $1 == @(rm|remove|rename) && $(ask rev-parse --git-path config) -ef ${DRAFT} ]]; then
      echo "git remote $1 did not run. The sandbox keeps the repository's remotes as they are." >&2
      exit 1
    fi ;&
  *) exec git "\${given[@]}" ;;
esac

while (( $# )) && [[ $1 != -- ]]; do
  leading+=("$1")
  if [[ $1 == -?* ]]; then options+=("$1"); else operands+=("$1"); fi
  case "$verb $1" in
    @(switch|checkout|worktree)' '@(-[bBcC]|--create|--orphan) | @(merge|rebase|pull|cherry-pick|revert)' -'[mXFx] | 'stash '@(-*([a-z])m|--message))
      shift
      leading+=("$1") ;;
  esac
  shift
done
explicit=("\${@:2}") paths=("\${@:2}")
has '-h|--(help|continue|abort|skip|quit)' && exec git "\${given[@]}"

[[ $verb == @(stash|clean|push|fetch|pull) ]] || for name in "\${operands[@]}"; do
  [[ $name == - ]] && name='@{-1}'
  if full=$(ask rev-parse -q --verify --symbolic-full-name "$name"); then revisions+=("$name")
  elif full=$(ask for-each-ref --count=1 --format='%(refname)' "refs/remotes/*/$name") && [[ $full ]]; then revisions+=("$full")
  elif [[ $verb == checkout ]]; then paths+=("$name"); fi
  [[ $full == refs/remotes/* ]] && tracks=1
done
[[ $verb == stash && \${operands[0]} == push ]] && paths+=("\${operands[@]:1}")

[[ $verb == @(branch|push|fetch) ]] || refuse_partial
writes_config && with_draft "\${given[@]}"
exec git "\${given[@]}"`;

/**
 * A program to stand before git in a sandbox. It refuses a command that would stop half way at a path that cannot be
 * changed, and lets git record upstreams. `fixed` are those of such paths that are not in a read-only directory.
 */
export const gitScript = (bash: string, fixed: ReadonlyArray<string>): string =>
  [
    `#!${bash}`,
    "shopt -s extglob",
    `fixed=(${fixed.map(shellWord).join(" ")})`,
    TOUCHED,
    REFUSE,
    WITH_DRAFT,
    MAIN,
  ].join("\n");
