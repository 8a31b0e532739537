//! Gives out tokens, and renews each once however many ask.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use harness_mcp_contract::auth::{NEEDS_LOGIN, Refusal};
use harness_sdk::prelude::*;
use parking_lot::Mutex;
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::sync::RwLock;

use crate::discovery::Authority;
use crate::known::Used;
use crate::reach::TRY_A_KEY;
use crate::store::{Locked, Record, Slot, Tokens};
use crate::target::Target;
use crate::transport::quoted;
use crate::{grants, scopes};

/// After a failure, a token that still works is used this long without another try.
const RESPITE: Duration = Duration::from_secs(10);
/// How long an exit waits for a refresh, whose answer may hold the only valid refresh token.
const FAREWELL: Duration = Duration::from_secs(3);
const MAX_CHALLENGE_BYTES: usize = 16 << 10;

pub(crate) struct Keeper {
    /// The plugin's own context, which no caller's cancel reaches.
    cx: Context,
    used: Used,
    /// The renewals that failed last time, when and why.
    failures: Mutex<HashMap<Slot, (Instant, Error)>>,
    /// Each refresh under way has a read guard.
    refreshing: RwLock<()>,
}

impl Keeper {
    pub fn start(cx: &Context) -> Result<Arc<Self>> {
        let (used, failures, refreshing) =
            (Used::contribute(cx)?, Mutex::default(), RwLock::new(()));
        let keeper = Arc::new(Self { cx: cx.clone(), used, failures, refreshing });
        let leaving = keeper.clone();
        cx.on_unload(async move |cx: Context| {
            drop(cx.timeout(FAREWELL, leaving.refreshing.write()).await);
            Ok(())
        })?;
        Ok(keeper)
    }

    pub async fn token(
        self: &Arc<Self>,
        target: Target,
        refusal: Option<Refusal>,
    ) -> Result<Option<Secret>> {
        if refusal.is_none() {
            let Some(tokens) = target.slot.read()?.tokens else { return Ok(None) };
            let failed = self.failures.lock().get(&target.slot).map(|(when, _)| *when);
            let rests = failed.is_some_and(|when| when.elapsed() < RESPITE);
            if !tokens.is_due() || rests && !tokens.is_expired() {
                return Ok(Some(self.used.bearer(&tokens)));
            }
        }
        if let Some(refusal) = refusal.as_ref().filter(|it| is_beyond_tokens(&target, it)) {
            return Ok(refusal.token.clone());
        }
        // In a task of its own: a cancel between a rotation and its saving would lose the grant.
        let keeper = self.clone();
        tokio::spawn(async move { keeper.settle(&target, refusal).await }).await?
    }

    /// Gets new tokens for an account that needs no person.
    pub async fn fetch(&self, target: Target) -> Result<()> {
        let locked = target.slot.lock().await?;
        let mut record = target.slot.read()?;
        self.renew(&target, &mut record).await?;
        locked.write(&record)
    }

    /// Stores what signing in gave.
    pub async fn keep(&self, target: &Target, issuer: String, tokens: Tokens) -> Result<()> {
        let locked = target.slot.lock().await?;
        let mut record = target.slot.read()?;
        self.take(&mut record, issuer, tokens);
        locked.write(&record)
    }

    fn take(&self, record: &mut Record, issuer: String, tokens: Tokens) {
        if record.issuer.as_ref().is_some_and(|last| *last != issuer) {
            record.wanted.clear();
        }
        self.used.bearer(&tokens);
        (record.issuer, record.tokens) = (Some(issuer), Some(tokens));
    }

    async fn settle(&self, target: &Target, refusal: Option<Refusal>) -> Result<Option<Secret>> {
        target.reach.check_server()?;
        let asked = Instant::now();
        let locked = target.slot.lock().await?;
        let mut record = target.slot.read()?;
        let sent = refusal.as_ref().and_then(|refusal| refusal.token.as_ref());
        match &record.tokens {
            // Another call, or another process, got there first.
            Some(held) if !held.is_due() && sent != Some(&held.access_token) => {
                return Ok(Some(self.used.bearer(held)));
            }
            None if refusal.is_none() => return Ok(None),
            _ => {}
        }
        if let Some(refusal) = &refusal {
            note(target, refusal, &mut record, &locked)?;
        }
        let _refreshing = self.refreshing.read().await;
        // Those who waited for a renewal share its failure.
        let shared = self.failures.lock().get(&target.slot).filter(|it| it.0 > asked).cloned();
        let before = record.clone();
        let renewed = match shared {
            Some((_, error)) => Err(error),
            None => {
                let renewed = self.renew(target, &mut record).await;
                let mut failures = self.failures.lock();
                match &renewed {
                    Ok(()) => failures.remove(&target.slot),
                    Err(error) => {
                        failures.insert(target.slot.clone(), (Instant::now(), error.clone()))
                    }
                };
                renewed
            }
        };
        if record != before {
            locked.write(&record)?;
        }
        let held = record.tokens.as_ref();
        match (renewed, held.filter(|it| !it.is_expired() && sent != Some(&it.access_token))) {
            (Ok(()), _) => Ok(held.map(|tokens| self.used.bearer(tokens))),
            (Err(_), Some(usable)) => Ok(Some(self.used.bearer(usable))),
            // The server's refusal will say where signing in starts now, if it still wants that.
            (Err(error), None) if error.is(NEEDS_LOGIN) && refusal.is_none() => Ok(None),
            (Err(error), None) => Err(error),
        }
    }

    async fn renew(&self, target: &Target, record: &mut Record) -> Result<()> {
        if target.is_unattended() {
            let authority = Authority::find(&self.cx, target, record).await?;
            let issuer = authority.issuer.clone();
            let tokens = grants::unattended(&self.cx, target, authority).await;
            self.take(record, issuer, tokens.map_err(|error| error.context("cannot get a token"))?);
            return Ok(());
        }
        let Some(tokens) = &mut record.tokens else {
            let error = target.needs_login("the server wants you to sign in");
            let remedy = format!("run {}; or {TRY_A_KEY}", target.command("login"));
            let names_oauth =
                record.challenge.as_ref().is_some_and(|it| it.contains("resource_metadata"));
            return Err(if names_oauth { error } else { error.remedy(remedy) });
        };
        let Some(refresh_token) = tokens.refresh_token.clone() else {
            return Err(target.needs_login("your sign-in to the server has ended"));
        };
        match grants::refresh(&self.cx, target, tokens, &refresh_token).await {
            Ok(new) => *tokens = new,
            Err(error) if error.is(NEEDS_LOGIN) => {
                tokens.refresh_token = None;
                let cause = format!("your sign-in to the server has ended: {}", error.message);
                return Err(target.needs_login(cause));
            }
            Err(error) if error.retryable => return Err(error.context("cannot refresh the token")),
            Err(error) => {
                let remedy = format!("if this goes on, run {}", target.command("login"));
                return Err(error.context("cannot refresh the token").remedy(remedy));
            }
        }
        Ok(())
    }
}

/// Whether it is a plain "forbidden", which the caller can explain better.
fn is_beyond_tokens(target: &Target, refusal: &Refusal) -> bool {
    let said = WWWAuthenticateParams::parse(&refusal.challenge, &target.reach.server);
    let asks = if refusal.token.is_some() {
        said.is_insufficient_scope()
    } else {
        !refusal.challenge.is_empty()
    };
    refusal.status == 403 && !asks
}

/// Stores what the server asked for. Fails if no renewal would satisfy it.
fn note(target: &Target, refusal: &Refusal, record: &mut Record, locked: &Locked) -> Result<()> {
    let challenge = Some(&*refusal.challenge).filter(|it| it.len() <= MAX_CHALLENGE_BYTES);
    let challenge = challenge.unwrap_or_default();
    let said = WWWAuthenticateParams::parse(challenge, &target.reach.server);
    let held = record.tokens.as_ref().filter(|_| refusal.token.is_some());
    let held = held.map(|tokens| tokens.scopes.clone());
    let Some(held) = held.filter(|_| said.is_insufficient_scope()) else {
        if record.challenge.as_deref() == Some(challenge) {
            return Ok(());
        }
        record.challenge = Some(challenge.into());
        return locked.write(record);
    };
    let (named, chosen) = (scopes::union(&said.scope), scopes::union(&target.settings.scopes));
    let cause = match &named[..] {
        [] => "the server wants more permission".to_owned(),
        named => format!("the server wants more permission ({})", quoted(&named.join(" "))),
    };
    if !chosen.is_empty() && !scopes::lacking(&named, &chosen).is_empty() {
        let then = format!(", and run {}", target.command("login"));
        let then = if target.is_unattended() { "" } else { &then };
        return Err(Error::new(code::DENIED, cause)
            .remedy(format!("to give it, add that to its `oauth.scopes`{then}")));
    }
    let wanted = scopes::union(held.iter().chain(&record.wanted).chain(&named));
    if wanted != record.wanted {
        record.wanted = wanted;
        locked.write(record)?;
    }
    if !target.is_unattended() {
        return Err(target.needs_login(cause));
    }
    if scopes::lacking(&named, &held).is_empty() {
        return Err(Error::new(code::DENIED, cause).remedy("check what the client may do there"));
    }
    Ok(())
}
