# Makes $PLACE, a worktree with the workspace's files as they are now. Its repository is a private
# one that borrows the objects of the user's, so nothing is written there.
# Prints the top of the user's repository.
set -eu
unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
top=$(git rev-parse --show-toplevel)
index=$(git rev-parse --git-path index)
rm -rf "$PLACE" "$PLACE.git"
mkdir -p "$PLACE.data"
git clone --quiet --bare --shared --template= "$top" "$PLACE.git" 2>/dev/null
own() {
    git --git-dir="$PLACE.git" -c core.hooksPath=/dev/null -c core.fsmonitor=false \
        -c user.name=harness -c user.email=harness@localhost "$@"
}

# With the user's index, only the files that have changed are read.
cp "$index" "$PLACE.git/index" 2>/dev/null && own ls-files >/dev/null 2>&1 || rm -f "$PLACE.git/index"
mkdir -p "$PLACE.git/info"
cp "$(git rev-parse --git-path info/exclude)" "$PLACE.git/info" 2>/dev/null || true
head=$(git rev-parse --quiet --verify HEAD || true)
cd "$top"
own --work-tree=. add --all --ignore-errors 2>/dev/null || true
base=$(own commit-tree --no-gpg-sign ${head:+-p "$head"} -m "The workspace" "$(own write-tree)")
own update-ref refs/harness/base "$base"
own worktree add --quiet --detach "$PLACE" "$base"

printf '%s\n' "$top"
# A follow-up goes on from its own changes, unless the workspace has them by now.
if [ -s "$PLACE.patch" ] && ! git -C "$PLACE" apply "$PLACE.patch" 2>/dev/null; then
    mv "$PLACE.patch" "$PLACE.earlier.patch"
fi
