# shellcheck shell=sh disable=SC2012,SC2154,SC3065,SC3067
# Becomes the helper, after receiving it if it is not here yet. It is fed to `sh` inside one pair of
# braces, so the shell has read all of it before any other byte is sent.
#
# Given: _name, _size, _libraries (NAME:SIZE ...), _draft, _silence. Names begin with an underscore
# so as not to change a variable that commands inherit.

say() {
    printf '\nharness-link %s\n' "$*"
}

fail() {
    say failed "$@"
    exit 1
}

is_own() {
    [ -O "$1" ] && [ ! -L "$1" ]
}

# It is this user's, or root's, or sticky. A link counts by its own owner.
is_safe_parent() {
    is_own "$1" || { [ -k "$1" ] && [ ! -L "$1" ]; } || ls -dn "$1" | {
        read -r _mode _links _owner _rest && { [ "$_owner" = 0 ] || [ "$_owner" = "$(id -u)" ]; }
    }
}

# Nobody else may be able to swap the helper. The cache may be a link, so it can have two parents.
make_private() {
    [ -d "$_base" ] && [ -O "$_base" ] && { [ "$_base" = "$_cache" ] || [ ! -L "$_base" ]; } &&
        is_safe_parent "${_base%/*}" && is_safe_parent "$_base/.." && chmod 700 "$_base"
}

# The base may have been open to others until now.
has_own_folder() {
    is_own "$_base/helpers" && is_own "$_folder"
}

works() {
    has_own_folder && is_own "$_folder/helper" && is_own "$1" && [ -f "$1" ] &&
        _said=$("$@" --helper check 2>&1) && case $_said in *ok) ;; *) false ;; esac
}

# Returns only if no copy there works.
launch() {
    _folder=$_base/helpers/$_name
    if works "$_folder/helper"; then
        exec "$_folder/helper" --helper serve "$_silence" "$_base"
    fi
    set -- "$_folder/loader" --library-path "$_folder" "$_folder/helper"
    if works "$@"; then
        exec "$@" --helper serve "$_silence" "$_base" carried
    fi
}

# Makes the folder, and tries whether a program can run from it.
prepare() (
    umask 077
    mkdir -p "$_base" && make_private && mkdir -p "$_folder" && has_own_folder || exit
    _file=$_folder/$_draft
    echo : >"$_file" && chmod 700 "$_file" && "$_file"
    _status=$?
    rm -f "$_file"
    exit $_status
)

# A file gets its name only when it is whole, so a cut or concurrent upload does no harm.
receive() {
    _file=$_folder/$_draft
    say send "$1"
    if head -c "$2" >"$_file" && [ "$(($(wc -c <"$_file")))" = "$2" ] &&
        chmod 500 "$_file" && mv -f "$_file" "$_folder/$1"; then
        return
    fi
    rm -f "$_file"
    fail copy "$_folder"
}

install() {
    _folder=$_base/helpers/$_name
    prepare || return
    say machine "$(uname -sm)"
    find "$_base/helpers" -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {} +
    receive helper "$_size"
    launch
    for _library in $_libraries; do
        receive "${_library%:*}" "${_library#*:}"
    done
    launch
    printf '%s\n' "$_said" >&2
    fail run "$_folder"
}

try() {
    _base=$1
    case $_base in /*) ;; *) return ;; esac
    make_private && launch
    install
}

[ -t 0 ] && fail terminal
# The cache folder as the helper itself would choose it.
case ${XDG_CACHE_HOME-} in
/*) _cache=$XDG_CACHE_HOME/harness ;;
*) _cache=${HOME:+${HOME%/}/.cache/harness} ;;
esac
[ -n "${HARNESS_HOME-}" ] && _cache=$HARNESS_HOME/cache
try "$_cache"
_user=$(id -u)
for _temp in "${TMPDIR-}" /var/tmp /tmp /dev/shm; do
    [ -d "$_temp" ] && try "$_temp/harness-$_user"
done
fail folder
