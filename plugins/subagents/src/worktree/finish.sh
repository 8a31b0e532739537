# Saves the changes in the worktree $PLACE as $PLACE.patch, and removes it. Prints a line for each
# thing that a patch can't hold, `kept PATH` or `lost PATH`, then an empty line and the changes.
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

most_paths=200
most_ignored_kib=16384
{
    own ls-files -z --stage | tr '\0' '\n' | grep -a '^160000 ' | cut -f 2- | sed 's|$|/|'
    own ls-files -z --others --directory --no-empty-directory | tr '\0' '\n'
} | grep -aEv '(^|/)\.harness/$' >"$PLACE.git/left" || true
head -n $most_paths "$PLACE.git/left" | while IFS= read -r path; do
    from=./${path%/}
    to=$PLACE.kept/${path%/}
    [ -n "$(ls -A "$from" 2>/dev/null)" ] || continue
    # A large thing that git ignores is a build's output. Any other is kept, whatever its size.
    if own check-ignore --quiet "$from" 2>/dev/null &&
        [ "$(du -sk "$from" 2>/dev/null | cut -f 1)" -gt $most_ignored_kib ]; then
        printf 'lost %s\n' "$path"
        continue
    fi
    # An earlier turn of the child's may have left one.
    while [ -e "$to" ]; do to=$to~; done
    if mkdir -p "${to%/*}" 2>/dev/null && mv "$from" "$to" 2>/dev/null; then
        printf 'kept %s\n' "${to#"$PLACE.kept/"}"
    else
        printf 'lost %s\n' "$path"
    fi
done
more=$(($(wc -l <"$PLACE.git/left") - most_paths))
[ $more -le 0 ] || printf 'lost %s more\n' $more
echo
changes --stat=120 --patch
cd /
rm "$PLACE.git/whole"
# A job that is being stopped may still write there.
for _ in 1 2 3 4 5; do
    rm -rf "$PLACE" "$PLACE.git" "$PLACE.data" 2>/dev/null && break
    sleep 1
done
