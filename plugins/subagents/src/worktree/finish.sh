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
rm "$PLACE.git/whole"
# A job that is being stopped may still write there.
for _ in 1 2 3 4 5; do
    rm -rf "$PLACE" "$PLACE.git" "$PLACE.data" 2>/dev/null && break
    sleep 1
done
