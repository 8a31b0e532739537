# Makes $PLACE, a worktree with the workspace's files as they are now. Its repository is a private
# one that borrows the objects of the user's, so nothing is written there.
# Prints `ready` or `conflict`, and the top of the user's repository.
set -eu
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
top=$(git rev-parse --show-toplevel)
below=$(git rev-parse --show-prefix)
own() {
    git --git-dir="$PLACE.git" -c core.hooksPath=/dev/null -c core.fsmonitor=false \
        -c user.name=harness -c user.email=harness@localhost "$@"
}
theirs() {
    git rev-parse --path-format=absolute --git-path "$1"
}

# One that a crash left behind has the only copy of the child's work.
if [ -e "$PLACE.git/whole" ] && [ -d "$PLACE" ]; then
    printf 'ready %s\n' "$top"
    exit
fi
rm -rf "$PLACE" "$PLACE.git"
trap '[ -e "$PLACE.git/whole" ] || rm -rf "$PLACE" "$PLACE.git" "$PLACE.data"' EXIT
mkdir -p "$PLACE.data" "$PLACE.git/info"
git init --quiet --bare --template= --object-format="$(git rev-parse --show-object-format)" "$PLACE.git"
theirs objects >"$PLACE.git/objects/info/alternates"
# With the user's index, only the files that have changed are read. Its time tells git which to doubt.
for file in shallow index info/exclude; do
    cp -p "$(theirs $file)" "$PLACE.git/$file" 2>/dev/null || true
done
own ls-files >/dev/null 2>&1 || rm -f "$PLACE.git/index"
git for-each-ref --format='create %(refname) %(objectname)' refs/heads refs/remotes refs/tags |
    own update-ref --stdin 2>/dev/null || true

head=$(git rev-parse --quiet --verify HEAD || true)
cd "$top"
# The user may have told git not to look at some files.
own --work-tree=. ls-files -v -z | tr '\0' '\n' | sed -n 's/^[a-zS] //p' | while IFS= read -r file; do
    [ ! -e "$file" ] || printf '%s\0' "$file"
done >"$PLACE.git/unwatched"
for flag in --no-assume-unchanged --no-skip-worktree; do
    [ ! -s "$PLACE.git/unwatched" ] || own --work-tree=. update-index $flag -z --stdin <"$PLACE.git/unwatched"
done
own --work-tree=. add --all --ignore-errors 2>/dev/null || true
tree=$(own write-tree)
base=$(own commit-tree --no-gpg-sign ${head:+-p "$head"} -m "The workspace" "$tree")
own update-ref refs/harness/base "$base"
own worktree add --quiet --detach "$PLACE" "$base"
mkdir -p "$PLACE/$below"
# Hooks' scripts are often there, and ignored.
if [ -d "./$below.harness" ] && [ ! -e "$PLACE/$below.harness" ]; then
    cp -R "./$below.harness" "$PLACE/$below" 2>/dev/null || true
fi

# A follow-up goes on from its own changes, unless the workspace has them by now.
state=ready
cd "$PLACE"
if [ -s "$PLACE.patch" ] && ! git apply --reverse --check "$PLACE.patch" 2>/dev/null &&
    ! git apply "$PLACE.patch" 2>/dev/null; then
    mv "$PLACE.patch" "$PLACE.earlier.patch"
    state=conflict
fi
: >"$PLACE.git/whole"
printf '%s %s\n' $state "$top"
