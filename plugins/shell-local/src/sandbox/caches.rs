//! Where package managers keep what they download.

use std::path::{Path, PathBuf};

use crate::config::Environment;

/// The programs that use a cache; where its folder is, of which the first that is set counts; and
/// the parts of it that they must write, which hold neither config nor programs for `PATH`.
const CACHES: [(&str, &str, &str); 20] = [
    ("cargo", "$CARGO_HOME ~/.cargo", "registry git"),
    ("npm", "$npm_config_cache $NPM_CONFIG_CACHE ~/.npm", "."),
    ("npm", "$XDG_CACHE_HOME ~/.cache", "node-gyp"),
    ("corepack", "$COREPACK_HOME $XDG_CACHE_HOME/node/corepack ~/.cache/node/corepack", "."),
    (
        "pnpm",
        "$npm_config_store_dir $PNPM_HOME/store $XDG_DATA_HOME/pnpm/store ~/.local/share/pnpm/store",
        ".",
    ),
    ("pnpm", "$XDG_CACHE_HOME ~/.cache", "pnpm"),
    ("yarn", "$YARN_CACHE_FOLDER $XDG_CACHE_HOME/yarn ~/.cache/yarn", "."),
    ("yarn", "$YARN_GLOBAL_FOLDER $XDG_DATA_HOME/yarn/berry ~/.yarn/berry", "cache index metadata"),
    ("bun", "$BUN_INSTALL_CACHE_DIR $BUN_INSTALL/install/cache ~/.bun/install/cache", "."),
    ("deno", "$DENO_DIR $XDG_CACHE_HOME/deno ~/.cache/deno", "."),
    ("pip pip3 python3", "$PIP_CACHE_DIR $XDG_CACHE_HOME/pip ~/.cache/pip", "."),
    ("uv", "$UV_CACHE_DIR $XDG_CACHE_HOME/uv ~/.cache/uv", "."),
    ("poetry", "$POETRY_CACHE_DIR $XDG_CACHE_HOME/pypoetry ~/.cache/pypoetry", "artifacts cache"),
    ("go", "$GOMODCACHE $GOPATH/pkg/mod ~/go/pkg/mod", "."),
    ("go", "$GOPATH ~/go", "pkg/sumdb"),
    ("go", "$GOCACHE $XDG_CACHE_HOME/go-build ~/.cache/go-build", "."),
    ("mvn", "$MAVEN_USER_HOME ~/.m2", "repository wrapper"),
    ("gradle", "$GRADLE_USER_HOME ~/.gradle", "caches wrapper daemon native workers .tmp"),
    ("composer", "$COMPOSER_CACHE_DIR $XDG_CACHE_HOME/composer ~/.cache/composer", "."),
    ("dotnet", "$NUGET_PACKAGES ~/.nuget/packages", "."),
];

pub struct Cache {
    pub folder: PathBuf,
    programs: &'static str,
}

impl Cache {
    /// Whether it is worth making: one of its programs is on `path`, or is a script in a checkout,
    /// as `gradlew` is.
    pub fn is_wanted(&self, path: &[PathBuf], roots: &[PathBuf]) -> bool {
        let is_in =
            |folders: &[PathBuf], name: &Path| folders.iter().any(|it| it.join(name).is_file());
        let is_used =
            |it: &str| is_in(path, it.as_ref()) || is_in(roots, format!("{it}w").as_ref());
        self.programs.split(' ').any(is_used)
    }
}

pub fn all(environment: &Environment) -> impl Iterator<Item = Cache> {
    CACHES.into_iter().flat_map(|(programs, places, parts)| {
        let base = places.split(' ').find_map(|place| expand(place, environment));
        parts.split(' ').filter_map(move |part| {
            Some(Cache { folder: base.as_ref()?.join(part).components().collect(), programs })
        })
    })
}

fn expand(place: &str, environment: &Environment) -> Option<PathBuf> {
    let (start, rest) = place.split_once('/').unwrap_or((place, ""));
    // `GOPATH` is a list, whose first entry counts.
    let folder = environment.folders(start.strip_prefix('$').unwrap_or("HOME")).next()?;
    Some(folder.join(rest))
}
