//! Stands between prov and the emulator. It records each call, and lets a test answer in the emulator's place.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::http::request::Parts;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

type Error = Box<dyn std::error::Error + Send + Sync>;
type Rule = Box<dyn FnMut(&Call) -> Option<Reply> + Send>;

type Watcher = Box<dyn FnMut(&Call) + Send>;

#[derive(Debug, Clone)]
pub struct Call {
    /// The IAM action that it needs, such as `ec2:CreateVpc`.
    pub action: String,
    pub parameters: BTreeMap<String, String>,
}

/// An error to answer with.
#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    pub code: &'static str,
}

impl Reply {
    pub const DENIED: Self = Self { status: 403, code: "AccessDenied" };

    fn body(&self, service: &str) -> String {
        let error = format!("<Error><Code>{}</Code><Message>said the proxy</Message></Error>", self.code);
        match service {
            "ec2" => format!("<Response><Errors>{error}</Errors><RequestID>req-1</RequestID></Response>"),
            "s3" => error,
            _ => format!("<ErrorResponse>{error}<RequestId>req-1</RequestId></ErrorResponse>"),
        }
    }
}

impl Call {
    fn new(request: &Parts, body: &[u8]) -> Self {
        let header = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let (scope, target) = (header("authorization"), header("x-amz-target"));
        let service = scope.split('/').nth(3).unwrap_or_default();
        let is_rest = ["s3", "route53"].contains(&service);
        let form = if is_rest { request.uri.query().unwrap_or_default().as_bytes() } else { body };
        let parameters: BTreeMap<String, String> = form_urlencoded::parse(form).into_owned().collect();
        let (method, steps): (_, Vec<&str>) =
            (request.method.as_str(), request.uri.path().split('/').filter(|step| !step.is_empty()).collect());
        let has = |name: &str| parameters.contains_key(name);
        let operation = match (service, method, steps.as_slice()) {
            ("route53", "GET", [_, "hostedzone"]) => "ListHostedZones",
            ("route53", "GET", [.., "rrset"]) => "ListResourceRecordSets",
            ("route53", "GET", _) => "GetHostedZone",
            ("route53", _, [.., "rrset"]) => "ChangeResourceRecordSets",
            ("route53", _, [.., "associatevpc"]) => "AssociateVPCWithHostedZone",
            ("route53", _, [.., "disassociatevpc"]) => "DisassociateVPCFromHostedZone",
            ("s3", "GET", [_]) if has("tagging") => "GetBucketTagging",
            ("s3", "PUT", [_]) if has("tagging") => "PutBucketTagging",
            ("s3", "GET", [_]) if has("publicAccessBlock") => "GetBucketPublicAccessBlock",
            ("s3", "PUT", [_]) if has("publicAccessBlock") => "PutBucketPublicAccessBlock",
            ("s3", "GET", [_]) if has("versioning") => "GetBucketVersioning",
            ("s3", "PUT", [_]) if has("versioning") => "PutBucketVersioning",
            ("s3", "GET", [_]) if has("encryption") => "GetEncryptionConfiguration",
            ("s3", _, [_]) if has("encryption") => "PutEncryptionConfiguration",
            ("s3", "GET", [_]) if has("policy") => "GetBucketPolicy",
            ("s3", "PUT", [_]) if has("policy") => "PutBucketPolicy",
            ("s3", "DELETE", [_]) if has("policy") => "DeleteBucketPolicy",
            ("s3", "GET", [_]) if has("versions") => "ListBucketVersions",
            ("s3", "GET" | "HEAD", [_]) => "ListBucket",
            ("s3", "PUT", [_]) => "CreateBucket",
            ("s3", "DELETE", [_]) => "DeleteBucket",
            ("s3", "GET", _) if has("tagging") => "GetObjectTagging",
            ("s3", "GET" | "HEAD", _) => "GetObject",
            ("s3", "PUT", _) => "PutObject",
            ("s3", ..) => "DeleteObject",
            _ => parameters.get("Action").map_or(target.rsplit('.').next().unwrap(), String::as_str),
        };
        let action = format!("{service}:{operation}");
        Self {
            action,
            parameters: parameters.into_iter().chain([("Path".to_owned(), request.uri.path().to_owned())]).collect(),
        }
    }

    /// The fake of Google Cloud tells in its answer what a call was. An upload has its object's name in its body.
    fn told(path: &str, body: &[u8], answer: &hyper::HeaderMap) -> Option<Self> {
        let header = |name: &str| Some(answer.get(name)?.to_str().unwrap().to_owned());
        let body = String::from_utf8_lossy(body);
        let name = body.split("\"name\":\"").nth(1).and_then(|rest| rest.split('"').next());
        let path = format!("{}/{}", path.replace("%2F", "/"), name.unwrap_or_default());
        let parameters = [("Path", path), ("Method", header("x-fake-action")?), ("Write", header("x-fake-write")?)];
        let parameters = parameters.map(|(name, value)| (name.to_owned(), value)).into();
        Some(Self { action: header("x-fake-permission")?, parameters })
    }

    pub fn service(&self) -> &str {
        self.action.split([':', '.']).next().unwrap()
    }

    pub fn is_write(&self) -> bool {
        if let Some(told) = self.parameters.get("Write") {
            return told == "true";
        }
        ![":Describe", ":Get", ":List", ":Simulate", ":AssumeRole"].iter().any(|verb| self.action.contains(verb))
    }
}

#[derive(Default)]
struct State {
    calls: Vec<Call>,
    rule: Option<Rule>,
    watcher: Option<Watcher>,
    is_google: bool,
}

pub struct Proxy {
    pub endpoint: String,
    state: Arc<Mutex<State>>,
    _runtime: Runtime,
}

async fn handle(
    request: Request<Incoming>,
    upstream: String,
    state: Arc<Mutex<State>>,
) -> Result<Response<Full<Bytes>>, Error> {
    let (parts, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    if state.lock().unwrap().is_google {
        let path = parts.uri.path().to_owned();
        let answer = forward(parts, body.clone(), upstream).await?;
        if let Some(call) = Call::told(&path, &body, answer.headers()) {
            let mut state = state.lock().unwrap();
            state.watcher.iter_mut().for_each(|watcher| watcher(&call));
            state.calls.push(call);
        }
        return Ok(answer);
    }
    let call = Call::new(&parts, &body);
    let reply = {
        let mut state = state.lock().unwrap();
        state.calls.push(call.clone());
        state.rule.as_mut().and_then(|rule| rule(&call))
    };
    if let Some(reply) = reply {
        return Ok(Response::builder()
            .status(reply.status)
            .header("x-amzn-requestid", "req-1")
            .body(reply.body(call.service()).into())?);
    }
    let answer = forward(parts, body, upstream).await?;
    state.lock().unwrap().watcher.iter_mut().for_each(|watcher| watcher(&call));
    Ok(answer)
}

async fn forward(parts: Parts, body: Bytes, upstream: String) -> Result<Response<Full<Bytes>>, Error> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(TcpStream::connect(upstream).await?)).await?;
    tokio::spawn(connection);
    let (parts, body) = sender.send_request(Request::from_parts(parts, Full::new(body))).await?.into_parts();
    let body = body.collect().await?.to_bytes();
    Ok(Response::from_parts(parts, Full::new(body)))
}

impl Proxy {
    pub fn start(upstream: &str, is_google: bool) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (endpoint, state) = (
            format!("http://{}", listener.local_addr().unwrap()),
            Arc::new(Mutex::new(State { is_google, ..State::default() })),
        );
        let (upstream, shared) = (upstream.trim_start_matches("http://").to_owned(), state.clone());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (upstream, state) = (upstream.clone(), shared.clone());
                let service =
                    hyper::service::service_fn(move |request| handle(request, upstream.clone(), state.clone()));
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service),
                );
            }
        });
        Self { endpoint, state, _runtime: runtime }
    }

    /// The calls since this was last asked.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state.lock().unwrap().calls)
    }

    /// Replaces what is done when a call has taken effect, before its answer is passed on.
    pub fn watch(&self, watcher: impl FnMut(&Call) + Send + 'static) {
        self.state.lock().unwrap().watcher = Some(Box::new(watcher));
    }

    /// Replaces the rule that decides which calls moto does not get.
    pub fn intercept(&self, rule: impl FnMut(&Call) -> Option<Reply> + Send + 'static) {
        self.state.lock().unwrap().rule = Some(Box::new(rule));
    }
}
