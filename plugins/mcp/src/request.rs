//! Sends a request that the model or the person waits for, within its time limit.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures::future::{Either, select};
use harness_mcp_contract::State;
use harness_mcp_contract::auth::NEEDS_LOGIN;
use harness_mcp_contract::client::{REFUSED, Request};
use harness_sdk::prelude::*;
use harness_seams::session::events::ToolOutput;
use harness_seams::session::{NewEvent, Session};
use parking_lot::Mutex;

use crate::elicit;
use crate::server::Server;
use crate::text::{self, at};

/// Progress may keep a request going for this many times its limit.
const CEILING: u32 = 10;

struct Clock {
    limit: Duration,
    times: Mutex<Times>,
}

struct Times {
    began: Instant,
    last_heard: Instant,
    /// How many questions the person has open.
    asking: usize,
}

/// The clock stands still while this lasts.
struct Asking(Arc<Clock>, Instant);

/// `call` is the id under which progress is shown. A request that may have arrived is never repeated.
pub async fn send(
    cx: &Context,
    server: &Arc<Server>,
    call: &str,
    request: Request,
) -> Result<Value> {
    let mut tries = 0;
    let error = loop {
        if server.state() != State::Ready {
            show(&cx.service::<Session>(), call, "waiting for the server to start".into()).await?;
        }
        let link = cx.unless_cancelled(server.link()).await??;
        let now = Instant::now();
        let times = Mutex::new(Times { began: now, last_heard: now, asking: 0 });
        let clock = Arc::new(Clock { limit: server.timeout(), times });
        let request = request
            .clone()
            .progress(on_progress(cx, call, clock.clone()))
            .elicit(on_question(cx, server, clock.clone()));
        match cx.unless_cancelled(clock.run(cx, link.request.call(cx, &request))).await? {
            Ok(result) => {
                server.did_well();
                return Ok(result);
            }
            // It was never sent, as when the server has only just died.
            Err(error) if is_gone(&error) && tries == 0 => server.abandon(&link, &error),
            Err(error) => break error,
        }
        tries += 1;
    };
    if error.is(code::CANCELLED) {
        return Err(error);
    }
    if error.is(NEEDS_LOGIN) {
        server.remember(&error);
    }
    let mut told = server.scrub(&error).context(format_args!("the MCP server `{}`", server.name));
    if error.is(REFUSED) {
        server.did_well();
        if elicit::before_retry(cx, &server.name, &error.details).await? {
            told = told.remedy("The user has now been to the page that it asked for. Try again.");
        }
    }
    Err(told.details(json!({ "code": error.details["code"] })))
}

/// A server that answers 429, say, is still there, and so is its session.
fn is_gone(error: &Error) -> bool {
    error.is(code::UNAVAILABLE) && matches!(error.details["status"].as_u64(), None | Some(404))
}

fn on_progress(cx: &Context, call: &str, clock: Arc<Clock>) -> Handler<Value, ()> {
    let (session, call) = (cx.service::<Session>(), call.to_owned());
    cx.handler(move |_, params: Value| {
        clock.times.lock().last_heard = Instant::now();
        let (session, call) = (session.clone(), call.clone());
        async move { show(&session, &call, progress(&params)).await }
    })
}

async fn show(session: &Session, call: &str, line: String) -> Result<()> {
    // Nobody may be watching.
    let _ = session.publish(NewEvent::of(&ToolOutput::new(call, line))?).await;
    Ok(())
}

fn progress(params: &Value) -> String {
    let count = match (params["progress"].as_f64(), params["total"].as_f64()) {
        (Some(done), Some(total)) if total > 0.0 => format!("{:.0}%", 100.0 * done / total),
        (Some(done), _) => done.to_string(),
        _ => String::new(),
    };
    text::line(&format!("{count} {}", at(params, "message")), 200)
}

fn on_question(cx: &Context, server: &Server, clock: Arc<Clock>) -> Handler<Value, Value> {
    let name = server.name.clone();
    cx.handler(move |cx, params: Value| {
        clock.times.lock().asking += 1;
        let (name, asking) = (name.clone(), Asking(clock.clone(), Instant::now()));
        async move {
            let _asking = asking;
            elicit::answer(&cx, &name, &params).await
        }
    })
}

impl Clock {
    /// Dropping `work` tells the server to stop.
    async fn run(&self, cx: &Context, work: impl Future<Output = Result<Value>>) -> Result<Value> {
        let mut work = pin!(work);
        loop {
            if let Either::Left((outcome, _)) = select(&mut work, cx.sleep(self.left()?)).await {
                return outcome;
            }
        }
    }

    fn left(&self) -> Result<Duration> {
        let Times { began, last_heard, asking } = *self.times.lock();
        if asking > 0 {
            return Ok(self.limit);
        }
        let within = |limit: Duration, since: Instant, what: &str| {
            limit.checked_sub(since.elapsed()).ok_or_else(|| {
                let seconds = limit.as_secs_f64();
                let cause =
                    format!("{what} {seconds} s, so the request was cancelled: outcome unknown.");
                Error::new(code::TIMEOUT, cause).remedy("The server's `timeout_s` sets the limit.")
            })
        };
        let silence = within(self.limit, last_heard, "it said nothing for")?;
        Ok(silence.min(within(self.limit * CEILING, began, "it was not done after")?))
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        let (mut times, now) = (self.0.times.lock(), Instant::now());
        times.asking -= 1;
        (times.began, times.last_heard) = (now.min(times.began + (now - self.1)), now);
    }
}
