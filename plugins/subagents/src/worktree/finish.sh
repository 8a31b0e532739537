# Saves the changes in the worktree $PLACE as $PLACE.patch, prints them, and removes it.
# The child could have rewritten $PLACE/.git, so the repository is named outright.
set -eu
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
cd "$PLACE"
own() {
    git --git-dir="$PLACE.git/worktrees/${PLACE##*/}" --work-tree=. -c core.hooksPath=/dev/null \
        -c core.fsmonitor=false "$@"
}
changes() {
    own diff --cached --no-color --no-ext-diff --no-textconv --src-prefix=a/ --dst-prefix=b/ "$@" refs/harness/base
}

own add --all --ignore-errors 2>/dev/null || true
changes --binary >"$PLACE.patch"
changes --stat=120 --patch
cd /
rm -rf "$PLACE" "$PLACE.git" "$PLACE.data"
