//! The other side: runs a library's plugin in this process, for a host in another.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use harness_abi::{
    CallContext, Envelope, Failure, FfiFuture, Handler, Host, HostApi, Plugin, Reply,
};
use harness_pipe::Limits;
use harness_sdk::codec::{decode, encode};
use harness_sdk::protocol::{Folders, Manifest, Setup, kind};
use harness_sdk::{Error, Result};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::SetOnce;

use super::messages::{
    Call, PROTOCOL, Register, Unregister, host, no_such_method, nothing, plugin, wrap,
};
use super::sys::Channel;
use crate::load::{Loaded, Loader};
use crate::{Kernel, Row, root_context};

const MAX_HELLO: u64 = 64 << 10;

/// Serves the plugin with this name or path until its host goes: on the socket that this process
/// inherited as `descriptor` from a host on this machine, or else on standard input and output.
///
/// Run it on a runtime with one thread. A plugin that blocks that thread leaves pings unanswered,
/// which is how its host finds it hung.
pub async fn serve(
    loader: &Loader,
    name: &str,
    folders: Folders,
    descriptor: Option<i32>,
) -> Result<()> {
    let channel = descriptor.map_or_else(Channel::stdio, Channel::inherited)?;
    let no_host = |cause: &dyn std::fmt::Display| {
        Error::config(format!("there is no host on standard input: {cause}"))
            .remedy("make this the `command` of a row, whose host then runs it")
    };
    let (reader, mut writer) = channel.into_async().map_err(|error| no_host(&error))?;
    let (mut reader, mut hello) = (BufReader::new(reader), Vec::new());
    (&mut reader).take(MAX_HELLO).read_until(b'\n', &mut hello).await?;
    let hello: Value = serde_json::from_slice(&hello).unwrap_or_default();
    if hello["method"] != "hello" {
        return Err(no_host(&"it did not say `hello`"));
    }
    let loaded = loader.find(name).and_then(|source| loader.load(&source));
    let mut answer = json!({"jsonrpc": "2.0", "id": hello["id"]});
    match &loaded {
        Ok(it) => answer["result"] = json!({"protocol": PROTOCOL, "manifest": it.manifest}),
        Err(it) => answer["error"] = json!({"code": -32000, "message": it.message, "data": it}),
    }
    writer.write_all(format!("{answer}\n").as_bytes()).await?;
    // The host reports a failure.
    let Ok(loaded) = loaded else { return Ok(()) };

    let folders = descriptor.is_none().then_some(folders);
    let guest = Arc::new(Guest { loaded, folders, host: SetOnce::new(), kernel: SetOnce::new() });
    let serving = guest.clone();
    let served = Handler::new(move |_, method, request| {
        FfiFuture::new(serving.clone().answer(method.into(), request).map(Error::to_reply))
    });
    let (far, running) =
        harness_pipe::connect(reader, writer, root_context(), served, Limits::default());
    let _ = guest.host.set(far);
    // However the pipe ends, there is nobody left to tell.
    let _ = running.await;
    guest.stop().await;
    Ok(())
}

struct Guest {
    loaded: Loaded,
    /// This machine's, if the host may be on another.
    folders: Option<Folders>,
    host: SetOnce<Handler>,
    /// Runs the plugin's tasks, and undoes them in order.
    kernel: SetOnce<Kernel>,
}

impl Guest {
    async fn answer(self: Arc<Self>, method: String, request: Envelope) -> Result<Envelope> {
        match method.as_str() {
            plugin::START => self.start(decode(request)?).await?,
            plugin::STOP => self.stop().await,
            plugin::PING => {}
            _ => return Err(no_such_method(&method)),
        }
        Ok(nothing())
    }

    async fn start(&self, setup: Setup) -> Result<()> {
        let (inner, far) = ((self.loaded.open)()?, self.host.wait().await.clone());
        let (tell, mut told) = tokio::sync::mpsc::unbounded_channel();
        // What it provides and needs is the far kernel's business.
        let manifest = serde_json::to_string(&Manifest::new(&self.loaded.manifest.name))?;
        let outer = Plugin::new(manifest, move |near, context, setup| {
            let (host, tell) = (Host::new(Relay { near, far: far.clone() }), tell.clone());
            FfiFuture::new(inner.apply(host, context, setup).inspect(move |started| {
                if let Err(failure) = started.as_ref().into_result() {
                    let _ = tell.send(failure.clone());
                }
            }))
        });
        let kernel = Kernel::new(self.folders.clone().unwrap_or(setup.folders)).await?;
        self.kernel.set(kernel).map_err(|_| Error::failed("it was started twice"))?;
        let row = Row::new(&setup.row, outer)?.config(setup.config);
        // The plugin's own error, since the far kernel adds the row's name to it.
        let own = |error| told.try_recv().map_or(error, Error::from_failure);
        self.kernel.wait().await.boot(vec![row]).await.map_err(own)
    }

    async fn stop(&self) {
        if let Some(kernel) = self.kernel.get() {
            kernel.shutdown().await;
        }
    }
}

/// Calls and registrations go to the far kernel; tasks, timers and undo functions to the near one.
struct Relay {
    near: Host,
    far: Handler,
}

impl Relay {
    /// The pipe keeps the order of calls, so nothing need wait for the answer.
    fn tell(&self, method: &str, request: Envelope) {
        let answer = self.far.call(root_context(), method, request);
        self.near.spawn(FfiFuture::new(answer.map(|reply| {
            if let Err(error) = Error::from_reply(reply) {
                tracing::debug!("the host refused a registration: {error}");
            }
        })));
    }
}

impl HostApi for Relay {
    fn call(&self, cx: CallContext, to: &str, method: &str, input: Envelope) -> FfiFuture<Reply> {
        match wrap(input, |head| Call { target: to.into(), method: method.into(), head }) {
            Ok(request) => self.far.call(cx, host::CALL, request),
            Err(error) => FfiFuture::new(ready(Error::to_reply(Err(error)))),
        }
    }

    fn register(&self, id: u64, kind: &str, what: Envelope) -> Result<(), Failure> {
        if kind == kind::UNDO {
            return self.near.register(id, kind, what);
        }
        let request = wrap(what, |entry| Register { id, kind: kind.into(), entry });
        request.map(|it| self.tell(host::REGISTER, it)).map_err(|error| error.to_failure())
    }

    fn unregister(&self, id: u64) {
        self.near.unregister(id);
        if let Ok(request) = encode(&Unregister { id }) {
            self.tell(host::UNREGISTER, request);
        }
    }

    fn spawn(&self, task: FfiFuture<()>) {
        self.near.spawn(task);
    }

    fn spawn_blocking(&self, job: FfiFuture<()>) {
        self.near.spawn_blocking(job);
    }

    fn sleep(&self, duration: Duration) -> FfiFuture<()> {
        self.near.sleep(duration)
    }
}
