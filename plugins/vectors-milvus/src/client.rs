//! One gRPC call.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use harness_sdk::prelude::*;
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use crate::Config;
use crate::messages::Answer;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Client {
    channel: Channel,
    headers: MetadataMap,
    place: String,
}

impl Client {
    /// It connects at the first call.
    pub fn new(cx: &Context, config: &Config) -> Result<Self> {
        let unfit = || {
            Error::config("`url` is unfit")
                .remedy("write it as `http://HOST:19530`, or with `https`")
        };
        let mut endpoint = Endpoint::from_shared(config.url.clone()).map_err(|_| unfit())?;
        match endpoint.uri().scheme_str() {
            Some("https") => {
                endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?
            }
            Some("http") => {}
            _ => return Err(unfit()),
        }
        let mut headers = MetadataMap::new();
        if let Some(token) = &config.token {
            headers.insert("authorization", STANDARD.encode(token.expose()).parse()?);
        }
        if !config.database.is_empty() {
            headers.insert("dbname", config.database.parse()?);
        }
        let channel =
            endpoint.connect_timeout(CONNECT_TIMEOUT).timeout(CALL_TIMEOUT).connect_lazy();
        Ok(Self {
            channel,
            headers,
            place: format!("{}, row `{}`", harness_seams::http::shown(&config.url), cx.row()),
        })
    }

    pub async fn call<A: Answer>(
        &self,
        method: &str,
        message: impl Message + 'static,
    ) -> Result<A> {
        let unreached = |cause: Error| {
            let error = cause.context(format!("Milvus did not answer `{method}`")).at(&self.place);
            error.remedy("check that it runs, and the row's `url` and `token`").retryable()
        };
        let mut grpc = tonic::client::Grpc::new(self.channel.clone());
        grpc.ready().await.map_err(|error| unreached(error.into()))?;
        let path = http::uri::PathAndQuery::try_from(format!(
            "/milvus.proto.milvus.MilvusService/{method}"
        ))?;
        let request =
            tonic::Request::from_parts(self.headers.clone(), tonic::Extensions::new(), message);
        let answer = grpc.unary(request, path, tonic_prost::ProstCodec::default()).await;
        let answer: A =
            answer.map_err(|status| unreached(Error::failed(status.message())))?.into_inner();
        match answer.status().filter(|status| status.code != 0 || status.old_code != 0) {
            Some(status) => {
                Err(Error::failed(format!("Milvus refused `{method}`: {}", status.reason))
                    .at(&self.place))
            }
            None => Ok(answer),
        }
    }
}
